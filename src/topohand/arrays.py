"""Lets geometry be written once for NumPy and torch, without importing torch.

Annotations give shapes in jaxtyping's notation, as in `Float[Array, "21 3"]`. Importing jaxtyping
is a tenth of the time that one image takes, and only a program that checks the shapes needs it.
Such a program, the tests for one, has imported it already.
"""

import sys
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

if TYPE_CHECKING or "jaxtyping" not in sys.modules:
    from typing import Annotated as Bool
    from typing import Annotated as Float
    from typing import Annotated as Int
    from typing import Annotated as Shaped
    from typing import Annotated as UInt8
    from typing import Annotated as UInt16
else:
    from jaxtyping import Bool, Float, Int, Shaped, UInt8, UInt16

__all__ = ["Array", "Bool", "Float", "Int", "Shaped", "UInt8", "UInt16", "constant", "namespace"]

Array: TypeAlias = Any
"""A NumPy array or a torch tensor. One call never mixes the two."""
_NUMPY_TYPES = np.ndarray, np.generic


def namespace(array: Array) -> Any:
    """The library that owns `array`. Both accept NumPy's spelling of the functions we use."""
    return np if isinstance(array, _NUMPY_TYPES) else sys.modules["torch"]


def constant(values: Any, like: Array) -> Array:
    """`values` as an array of the same library, type and device as `like`."""
    return namespace(like).asarray(values, dtype=like.dtype, device=like.device)
