"""Lets geometry be written once for NumPy and torch, without importing torch."""

import sys
from typing import Any, TypeAlias

import numpy as np

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. One call never mixes the two."""
_NUMPY_TYPES = np.ndarray, np.generic


def namespace(array: Array) -> Any:
    """The library that owns `array`. Both accept NumPy's spelling of the functions we use."""
    return np if isinstance(array, _NUMPY_TYPES) else sys.modules["torch"]


def constant(values: Any, like: Array) -> Array:
    """`values` as an array of the same library, type and device as `like`."""
    return namespace(like).asarray(values, dtype=like.dtype, device=like.device)
