"""The benchmarks by name, with what their protocols fix."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from topohand.datasets.dexycb import dexycb
from topohand.datasets.fpha import fp_ho, fpha
from topohand.datasets.ho3d_freihand_obman import HO3D_ORDER, freihand, ho3d, obman
from topohand.datasets.nyu_icvl_msra_hands17 import (
    HANDS17_ORDER,
    ICVL_CAMERA,
    MSRA_CAMERA,
    MSRA_ORDER,
    MSRA_SUBJECTS,
    NYU_CAMERA,
    hands17,
    icvl,
    msra,
    nyu,
)
from topohand.datasets.own import own
from topohand.datasets.records import FROM_OPENGL, Part, Split
from topohand.datasets.submissions import JsonLists, TextRows
from topohand.errors import InputError
from topohand.geometry.skeleton import SKELETONS, Skeleton, SkeletonName


@dataclass(frozen=True)
class Benchmark:
    read: Callable[[Path, Part, str], Split]
    exchange: TextRows | JsonLists
    skeleton_name: SkeletonName = "hand"
    variants: tuple[str, ...] = ()
    has_folds: bool = False
    """Its variants are folds, and a result covers them all."""
    centres_y_up: bool = False
    """In V2V-PoseNet's files."""
    mano_tips: tuple[int, ...] | None = None
    """If its joints are MANO's pivots: the vertices that it takes for fingertips."""
    gives_wrist: bool = False
    """Its test frames come with the true wrist, for methods to use."""

    @property
    def skeleton(self) -> Skeleton:
        return SKELETONS[self.skeleton_name]


_MANOPTH_TIPS = (745, 317, 444, 556, 673)
_HANDS17_ROWS = TextRows(HANDS17_ORDER, name="frame/images/image_D{number:08d}.png", separator="\t")
BENCHMARKS = {
    "nyu": Benchmark(nyu, TextRows(range(14), NYU_CAMERA), "nyu", centres_y_up=True),
    "icvl": Benchmark(icvl, TextRows(range(16), ICVL_CAMERA), "icvl"),
    "msra": Benchmark(
        msra,
        TextRows(MSRA_ORDER, MSRA_CAMERA),
        variants=MSRA_SUBJECTS,
        has_folds=True,
        centres_y_up=True,
    ),
    "hands17": Benchmark(hands17, _HANDS17_ROWS, variants=("holdout",)),
    "fpha": Benchmark(fpha, TextRows(HANDS17_ORDER, name="{index}"), variants=("subject",)),
    "fp-ho": Benchmark(fp_ho, JsonLists(), variants=("subject",)),
    "ho3d": Benchmark(
        ho3d,
        JsonLists(HO3D_ORDER, FROM_OPENGL, with_corners=False),
        mano_tips=(744, 333, 444, 555, 672),
        gives_wrist=True,
    ),
    "freihand": Benchmark(
        freihand, JsonLists(with_corners=False), mano_tips=(744, 320, 443, 555, 672)
    ),
    "obman": Benchmark(obman, JsonLists(), variants=("val",), mano_tips=_MANOPTH_TIPS),
    "dexycb": Benchmark(
        dexycb,
        TextRows(range(21), name="{index}", separator=",", may_skip_frames=True),
        variants=("s0", "s1", "s2", "s3"),
        mano_tips=_MANOPTH_TIPS,
    ),
    "own": Benchmark(own, JsonLists()),
}


@dataclass(frozen=True)
class Dataset:
    name: str
    variant: str = ""
    root: Path | None = None
    _opened: dict[Part, Split] = field(default_factory=dict, init=False, compare=False, repr=False)

    @classmethod
    def parse(cls, text: str) -> "Dataset":
        """NAME[:VARIANT][=PATH]"""
        title, _, root = text.partition("=")
        name, _, variant = title.partition(":")
        if name not in BENCHMARKS:
            raise InputError(
                f"there is no dataset {name!r}; give NAME=PATH with one of {', '.join(BENCHMARKS)}"
            )
        if variant and variant not in (variants := BENCHMARKS[name].variants):
            raise InputError(
                f"{name} has no variant {variant!r}; it has {', '.join(variants) or 'none'}"
            )
        return cls(name, variant, Path(root).expanduser() if root else None)

    def __str__(self) -> str:
        return f"{self.name}:{self.variant}" if self.variant else self.name

    @property
    def benchmark(self) -> Benchmark:
        return BENCHMARKS[self.name]

    def folds(self) -> dict[str, "Dataset"]:
        """By the name of the subfolder that each one's run takes; "" if there is just this one."""
        if self.variant or not self.benchmark.has_folds:
            return {"": self}
        return {fold: replace(self, variant=fold) for fold in self.benchmark.variants}

    def open(self, part: Part) -> Split:
        if self.root is None:
            raise InputError(f"{self}: where is it? Give {self}=PATH")
        if part not in self._opened:
            self._opened[part] = self.benchmark.read(self.root, part, self.variant)
        split = self._opened[part]
        if not split.count:
            raise InputError(f"{self.root}: holds no {part} frames of {self}; check the path")
        return split
