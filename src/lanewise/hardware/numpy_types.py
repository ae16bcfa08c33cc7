"""NumPy's types by name, those of the small floats and integers included."""

from __future__ import annotations

import numpy as np


def numpy_dtype(name: str) -> np.dtype[np.generic]:
    """Importing `ml_dtypes` can take longer than a first launch, so it waits until a name needs it."""
    try:
        return np.dtype(name)
    except TypeError:
        import ml_dtypes  # noqa: F401  (It teaches NumPy its types' names.)

        return np.dtype(name)
