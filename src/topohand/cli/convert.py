"""`topohand convert RESULTS --out FILE`"""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from topohand.pipeline.saved import convert


@dataclass(frozen=True)
class Convert:
    """Write saved results in another format, without predicting them again."""

    results: Annotated[Path, tyro.conf.Positional, tyro.conf.arg(metavar="RESULTS")]
    """A .jsonl, .npz or .parquet file of `topohand predict`, or an unfinished .partial."""
    out: Path
    """A .jsonl, .npz, .parquet, .csv, .bvh, .glb or .obj file."""
    hand_model: Path | None = None
    """Your MANO_RIGHT.pkl, for an animation of MANO's meshes."""


def main(arguments: list[str]) -> None:
    convert(**vars(tyro.cli(Convert, prog="topohand convert", args=arguments)))
