"""Kernels of a few lines, for tests of what surrounds a kernel."""

from support.harness import kernel_text


def scaling_text(factor, name="k"):
    """Each thread multiplies one element by `factor`."""
    body = f"""%i = gpu.global_id x
        %v = memref.load %x[%i] : memref<?xf32>
        %c = arith.constant {factor:.1f} : f32
        %r = arith.mulf %v, %c : f32
        memref.store %r, %x[%i] : memref<?xf32>"""
    return kernel_text("%x: memref<?xf32>", body, name=name)


def math_text(op, type="f32"):
    """The math op is on line 6."""
    body = f"""%i = gpu.thread_id x
        %v = memref.load %x[%i] : memref<?x{type}>
        %r = math.{op} %v : {type}
        memref.store %r, %x[%i] : memref<?x{type}>"""
    return kernel_text(f"%x: memref<?x{type}>", body)
