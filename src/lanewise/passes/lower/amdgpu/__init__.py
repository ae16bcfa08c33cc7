"""The rules of convert-amdgpu-to-rocdl, by family of op."""
