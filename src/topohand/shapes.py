"""Array annotations in jaxtyping's notation, as in `Float[Array, "21 3"]`.

Importing jaxtyping is a tenth of the time that one picture takes, and only a program that checks
the shapes needs it. Such a program, the tests for one, has imported it already.
"""

import sys
from typing import TYPE_CHECKING

if TYPE_CHECKING or "jaxtyping" not in sys.modules:
    from typing import Annotated as Bool
    from typing import Annotated as Float
    from typing import Annotated as Int
    from typing import Annotated as Shaped
    from typing import Annotated as UInt8
    from typing import Annotated as UInt16
else:
    from jaxtyping import Bool, Float, Int, Shaped, UInt8, UInt16

__all__ = ["Bool", "Float", "Int", "Shaped", "UInt8", "UInt16"]
