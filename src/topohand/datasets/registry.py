"""The benchmarks by name, with what their protocols fix."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from topohand.datasets.own import own
from topohand.datasets.readers.dexycb import dexycb
from topohand.datasets.readers.fpha import fp_ho, fpha
from topohand.datasets.readers.freihand import freihand
from topohand.datasets.readers.hands17 import HANDS17_ORDER, hands17
from topohand.datasets.readers.ho3d import ho3d
from topohand.datasets.readers.icvl import ICVL_CAMERA, icvl
from topohand.datasets.readers.msra import MSRA_CAMERA, MSRA_ORDER, MSRA_SUBJECTS, msra
from topohand.datasets.readers.nyu import NYU_CAMERA, nyu
from topohand.datasets.readers.obman import obman
from topohand.datasets.records import FROM_OPENGL, Part, Split
from topohand.datasets.submissions import JsonLists, TextRows
from topohand.errors import InputError
from topohand.geometry.skeleton import SKELETONS, Skeleton, SkeletonName
from topohand.hand_model.layer import JOINT_ORDER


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
    """Its test frames come with the true wrist and a box round the hand, for methods to use."""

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
        JsonLists(JOINT_ORDER, FROM_OPENGL, with_corners=False),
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
_ALWAYS_HELD_OUT = ("hands17", "obman", "obman:val")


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

    def overlaps_training_of(self, other: "Dataset") -> bool:
        """Whether its test frames are training frames in another split of the same benchmark."""
        default = "s0" if self.name == "dexycb" else ""
        is_same_split = (self.variant or default) == (other.variant or default)
        return self.name == other.name and not is_same_split and str(self) not in _ALWAYS_HELD_OUT

    def check_has_own_test_split(self) -> None:
        """For when its training frames are used too. Only the user's own labels may lack one."""
        if self.name == "own" and self.open("train").files == self.open("test").files:
            raise InputError(
                f"{self.root}: has no test/, so the training frames would be scored; keep those "
                "in train/, and others in test/"
            )

    def fingerprints(self, part: Part, most: int) -> tuple[str, ...]:
        """Of the labels of some samples, to know them again in another folder."""
        labels = (np.asarray(x.joints).tobytes() for x in self.open(part).some_labelled(most))
        return tuple(hashlib.sha256(x).hexdigest()[:12] for x in labels)

    def open(self, part: Part) -> Split:
        if self.root is None:
            raise InputError(f"{self}: where is it? Give {self}=PATH")
        if part not in self._opened:
            self._opened[part] = self.benchmark.read(self.root, part, self.variant)
        split = self._opened[part]
        if not split.count:
            raise InputError(f"{self.root}: holds no {part} frames of {self}; check the path")
        return split
