"""`topohand calibrate FOLDER`"""

import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated

import tyro
from tqdm import tqdm

from topohand.calibrate import Calibration, calibrate
from topohand.calibrate.alignment import WHAT_TO_RECORD
from topohand.camera.rig_files import is_own_rig, write_rig
from topohand.errors import InputError
from topohand.geometry import length
from topohand.io.atomic import atomic_path
from topohand.tracker import Device

_GOOD_DEGREES = 3
_SCALES = {
    "baseline": "By the baseline, the hand is {:.3f} m long.",
    "depth": "By the depth, the hand is {:.3f} m long.",
    "hand length": "The scale is that of a hand {:.3f} m long.",
    "average hand": "The scale is that of an average hand, {:.3f} m long, so it may be 10% off; "
    "give --hand-length or --baseline.",
}


@dataclass(frozen=True)
class Calibrate:
    """Find where a rig's cameras stand, and when each began, from a hand that moves before them."""

    folder: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="FOLDER")]
    """A video or a folder of images for each camera, or a bag of them."""
    out: Annotated[Path, tyro.conf.arg(metavar="RIG_FILE")]
    """A .json file, for `predict --rig --camera`."""
    fps: float | None = None
    """The rate of images that have no times of their own."""
    hand_length: float | None = None
    """Metres from the wrist to the middle fingertip. Without depth, it sets the scale."""
    baseline: float | None = None
    """Metres between the first two cameras, to set the scale instead."""
    depth_scale: float | None = None
    """Metres per unit. Unless the input says, integers are millimetres and floats are metres."""
    model: Path | None = None
    """Weights from `topohand export`."""
    device: Device = "auto"


def main(arguments: list[str]) -> None:
    options = dict(vars(tyro.cli(Calibrate, prog="topohand calibrate", args=arguments)))
    _check_out(out := options.pop("out"))
    result = calibrate(**options, progress=partial(tqdm, unit=" views", disable=None, leave=False))
    with atomic_path(out) as partial_file:
        write_rig(partial_file, result.rig)
    print(_report(result), file=sys.stderr)


def _check_out(out: Path) -> None:
    """NAME.json is also how a view's own camera is named, and that must not be lost."""
    if out.suffix.lower() not in (".json", ".yaml", ".yml"):
        raise InputError(f"{out}: a rig is written as JSON; end the name in .json")
    if out.exists() and not is_own_rig(out):
        raise InputError(
            f"{out}: exists, and is not a rig that topohand wrote; choose another name"
        )


def _report(result: Calibration) -> str:
    width = max(map(len, ["View", *result.rig]))
    lines = [f"{'View':{width}}  Residual  Direction  From first  Time offset  Focal length"]
    for name, view in result.rig.items():
        fit = result.fits[name]
        lines.append(
            f"{name:{width}}  {1000 * fit.residual:5.1f} mm  {fit.degrees:5.1f} deg  "
            f"{length(view.pose[:3, 3]):8.3f} m  {view.time_offset:+9.3f} s  "
            f"{view.camera.fx:.0f} px, {'found' if fit.found_focal else 'given'}"
        )
    lines.append(_SCALES[result.scale_from].format(result.hand_length))
    if max(fit.degrees for fit in result.fits.values()) > _GOOD_DEGREES:
        lines.append(f"For a better rig, {WHAT_TO_RECORD}.")
    return "\n".join(lines)
