"""The unit of a rig's lengths, where its tool leaves that to whoever measured the board."""

import logging
from pathlib import Path

from topohand.camera.calibration_values import Entries, first_of, numbers
from topohand.errors import InputError

_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
_SQUARE = ("charucosquaresize", "squaresize", "squarelength")
_LARGEST_SQUARE_IN_M, _SMALLEST_SQUARE_IN_MM = 0.3, 20
"""Between them lie centimetres, inches and the tools' default of 1."""
_LONGEST_BASELINE_IN_M, _SHORTEST_BASELINE_IN_MM = 1.5, 300
"""Any smaller unit would put the lenses within 4 cm, and any larger one over 3 m apart."""


def metres_per_unit(entries: Entries, baseline: float, path: Path) -> float:
    """As stated, or the only one that suits the board's square or the closest two cameras."""
    if (stated := first_of(entries, "unit", "units")) is not None:
        if isinstance(stated, str) and stated.lower() in _METRES:
            return _METRES[stated.lower()]
        match numbers(stated):
            case [metres] if metres > 0:
                return metres
        raise InputError(f"unit must be {', '.join(_METRES)} or a number of metres")
    square = sum(numbers(first_of(entries, *_SQUARE)))
    if square > 0:
        evidence = f"the board's square is {square:g}"
        in_m, in_mm = square < _LARGEST_SQUARE_IN_M, square >= _SMALLEST_SQUARE_IN_MM
    else:
        evidence = f"the closest cameras are {baseline:.4g} apart"
        in_m, in_mm = baseline < _LONGEST_BASELINE_IN_M, baseline > _SHORTEST_BASELINE_IN_MM
    if not (in_m or in_mm):
        raise InputError(
            f"has no unit, and {evidence}, which suits several; add an entry named unit, of "
            f"{', '.join(_METRES)} or the metres in one unit"
        )
    unit = "m" if in_m else "mm"
    logging.getLogger("topohand").warning("%s: lengths read in %s, since %s", path, unit, evidence)
    return _METRES[unit]
