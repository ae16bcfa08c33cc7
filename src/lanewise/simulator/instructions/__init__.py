"""What each register-to-register instruction computes, as builders of host LLVM IR."""
