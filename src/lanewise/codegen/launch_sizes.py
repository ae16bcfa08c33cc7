"""Our own definitions of the `__ockl_*` functions that MLIR calls for sizes and ids.

With them, only math and printf need AMD's bitcode. They read the implicit arguments of code object
versions 5 and 6, and take every workgroup to be full, as it is in a HIP launch.
"""

OLDEST_VERSION = 500
_BLOCK_COUNTS, _GROUP_SIZES = 0, 12  # byte offsets of three i32 and of three i16


def _implicit_argument(offset: int, type: str) -> str:
    return f"""
  %base = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr()
  %first = getelementptr inbounds i8, ptr addrspace(4) %base, i32 {offset}
  %place = getelementptr inbounds {type}, ptr addrspace(4) %first, i32 %axis
  %value = load {type}, ptr addrspace(4) %place, !invariant.load !{{}}, !noundef !{{}}
  %result = zext {type} %value to i64"""


def _register(family: str) -> str:
    reads = "".join(f"\n  %{axis} = call i32 @llvm.amdgcn.{family}.id.{axis}()" for axis in "xyz")
    return f"""{reads}
  %is_x = icmp eq i32 %axis, 0
  %is_y = icmp eq i32 %axis, 1
  %y_or_z = select i1 %is_y, i32 %y, i32 %z
  %value = select i1 %is_x, i32 %x, i32 %y_or_z
  %result = zext i32 %value to i64"""


def _in_threads(groups: str, plus: str = "") -> str:
    extra = f"call i64 @__ockl_get_{plus}(i32 %axis)" if plus else "add i64 0, 0"
    return f"""
  %groups = call i64 @__ockl_get_{groups}(i32 %axis)
  %size = call i64 @__ockl_get_local_size(i32 %axis)
  %whole = mul nuw nsw i64 %groups, %size
  %extra = {extra}
  %result = add nuw nsw i64 %whole, %extra"""


_BODIES = {
    "__ockl_get_local_size": _implicit_argument(_GROUP_SIZES, "i16"),
    "__ockl_get_num_groups": _implicit_argument(_BLOCK_COUNTS, "i32"),
    "__ockl_get_local_id": _register("workitem"),
    "__ockl_get_group_id": _register("workgroup"),
    "__ockl_get_global_size": _in_threads("num_groups"),
    "__ockl_get_global_id": _in_threads("group_id", plus="local_id"),
}

NAMES = frozenset(_BODIES)
LLVM_IR = "".join(
    f"define i64 @{name}(i32 %axis) alwaysinline nounwind {{{body}\n  ret i64 %result\n}}\n"
    for name, body in _BODIES.items()
)
