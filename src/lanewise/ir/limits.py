"""Bounds on input, far above real kernels, that keep time and memory in check."""

MAX_FILE_BYTES = 16 << 20
MAX_LLVM_FILE_BYTES = 256 << 20  # C++ templates make files this large, of which one kernel is read
MAX_TOKENS = 1 << 22  # about 300,000 ops
MAX_NESTING = 64  # regions, types, attributes and brackets
MAX_AFFINE_DEPTH = 200
MAX_VECTOR_ELEMENTS = 1 << 14
MAX_VALUE_BYTES = 16 << 10  # in a kernel; a lane's registers hold 2 KiB
MAX_GLOBAL_BYTES = 128 << 20  # in a code object
MAX_CONSTANT_ELEMENTS = 1 << 20
MAX_INTEGER_BITS = 1 << 12
MAX_SIMULATED_INTEGER_BITS = 1 << 10
MAX_NUMBER_DIGITS = 1300  # enough for the widest integer
MAX_RANK = 32
MAX_BUFFER_BYTES = 2**32 - 1  # A buffer's offsets have 32 bits, even where its size has more.
