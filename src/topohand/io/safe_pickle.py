"""Reads pickles of plain data and NumPy arrays, and refuses to run anything else."""

import codecs
import copyreg
import pickle
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from topohand.errors import InputError

LARGEST_MEGABYTES = 256

_NUMPY_BUILDERS = {
    ("multiarray", "_reconstruct"),
    ("multiarray", "scalar"),
    ("numeric", "_frombuffer"),
}
_ALLOWED: dict[tuple[str, str], Any] = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): np.dtype,
    ("_codecs", "encode"): codecs.encode,
    **{
        (f"numpy.{core}.{module}", name): getattr(getattr(np._core, module), name)  # type: ignore[attr-defined]
        for core in ("core", "_core")
        for module, name in _NUMPY_BUILDERS
    },
    **{(module, x.__name__): x for module in ("__builtin__", "builtins") for x in (set, object)},
    **{(module, "_reconstructor"): copyreg._reconstructor for module in ("copy_reg", "copyreg")},  # type: ignore[attr-defined]
}


class StandIn:
    """Takes the place of another library's object, and only keeps its state."""

    name: str
    state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


def read_pickle(path: Path, stood_in_for: Collection[tuple[str, str]] = ()) -> Any:
    """`stood_in_for` lists further classes, as module and name, to be read as a `StandIn`."""

    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            if (module, name) in stood_in_for:
                return type(name, (StandIn,), {"name": name})
            if (module, name) not in _ALLOWED:
                raise InputError(
                    f"the pickle names {module}.{name}, which could run code and is refused; "
                    "give the file as it was published"
                )
            return _ALLOWED[module, name]

    try:
        if path.stat().st_size > LARGEST_MEGABYTES * 10**6:
            raise InputError(
                f"over the limit of {LARGEST_MEGABYTES} MB for a pickle; check the path"
            )
        with path.open("rb") as file:
            return Unpickler(file, encoding="latin1").load()
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{error.strerror}; check the path") from error
    # The pickle module documents that damaged input may raise anything.
    except Exception as error:
        raise InputError("truncated, or not a pickle; check the file, or copy it again") from error
