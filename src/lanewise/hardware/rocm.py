"""The names that AMD's software fixes."""

TRIPLE = "amdgcn-amd-amdhsa"
SYSTEM_ROCM = "/opt/rocm"
