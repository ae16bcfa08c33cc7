import os

from support import ROOT

# The tests would otherwise push the user's own entries out of the cache.
os.environ.setdefault("LANEWISE_CACHE_DIR", str(ROOT / "build" / "cache"))
os.environ.setdefault("TRITON_CACHE_DIR", str(ROOT / "build" / "triton"))
