"""The releases of Triton that work."""

from importlib.util import find_spec

from lanewise.ir.diagnostics import Error

SUPPORTED = ("3.6", "3.7", "3.8", "3.9")


def require_triton() -> None:
    needs = f"lanewise.triton needs Triton {SUPPORTED[0]} to {SUPPORTED[-1]}"
    help = (
        f'pip install "triton>={SUPPORTED[0]},<={SUPPORTED[-1]}.99"; torch 2.10 and later bring such a Triton'
    )
    if not find_spec("triton"):
        raise Error(f"{needs}, and none is installed", help=help)
    import triton

    version = getattr(triton, "__version__", "one without a version")
    if ".".join(version.split(".")[:2]) not in SUPPORTED:
        raise Error(f"{needs}, but found {version}", help=help)
