"""A benchmark's training set as wide crops in one file, so that no step decodes an image.

A stored crop is itself a pinhole camera, so a crop of any nearby ROI can be cut from it exactly,
on the training device. Rows are read as they are needed, so memory stays flat.
"""

import hashlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor
from tqdm import tqdm

from topohand.datasets.records import Sample
from topohand.datasets.registry import Dataset
from topohand.errors import InputError
from topohand.evaluation.crop_centres import UP, Centres
from topohand.hand_model.layer import REACH_FROM_WRIST, HandModel
from topohand.images.color import ColorImage
from topohand.images.crop import Crop, CropRule
from topohand.io.atomic import atomic_write

MARGIN, _LARGEST_SIZE = 1.4, 256
_CHUNK = 256


@dataclass(frozen=True)
class CropSpec:
    """What a network is to be shown."""

    rule: CropRule
    color: bool
    whole_frame: bool = False

    @property
    def stored_rule(self) -> CropRule:
        if self.whole_frame:
            return self.rule
        size = max(min(round(MARGIN * self.rule.size), _LARGEST_SIZE), self.rule.size)
        return CropRule(size, MARGIN * self.rule.cube)


class StoredCrops:
    def __init__(
        self,
        dataset: Dataset,
        centres: str,
        crop_spec: CropSpec,
        hand_model: HandModel,
        folder: Path,
    ) -> None:
        self._split, self._benchmark = dataset.open("train"), dataset.benchmark
        self._centres = Centres(centres, dataset, "train")
        self.crop_spec, self._hand_model = crop_spec, hand_model
        size, joints = crop_spec.stored_rule.size, len(dataset.benchmark.skeleton.names)
        self._row_type = np.dtype(
            [
                ("image", "u1", (size, size, 3))
                if crop_spec.color
                else ("image", "f2", (size, size)),
                *(
                    ("matrix", "f4", (3, 3)),
                    ("centre", "f4", 3),
                    ("heading", "f4", 3),
                    ("is_left", "?"),
                ),
                *(("joints", "f4", (joints, 3)), ("layer_joints", "f4", (joints, 3))),
                *(
                    ("palm", "f4", (3, 3)),
                    ("fingers", "f4", 45),
                    ("shape", "f4", 10),
                    ("has_mesh", "?"),
                ),
                *(("corners", "f4", (8, 3)), ("holds", "?")),
            ]
        )
        sources = [*self._split.files, *filter(None, [self._centres.file])]
        stamps = [(str(x.resolve()), x.stat().st_size, x.stat().st_mtime_ns) for x in sources]
        key = repr((str(dataset), centres, crop_spec, hand_model.name, self._row_type, stamps))
        self._path = (
            folder / f"{dataset.name}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.crops"
        )
        folder.mkdir(parents=True, exist_ok=True)
        # Every process asks; the first one builds it.
        with FileLock(self._path.with_suffix(".lock")):
            if not self._path.exists():
                self._build()
        self.count = self._path.stat().st_size // self._row_type.itemsize

    def take(self, first: int, count: int, seed: int, device: torch.device) -> dict[str, Tensor]:
        """From an endless series that shuffles all the rows anew for each epoch."""
        rows, size = np.empty(count, self._row_type), self._row_type.itemsize
        with self._path.open("rb", buffering=0) as file:
            for slot, place in zip(
                rows.view(np.uint8).reshape(count, size), range(first, first + count), strict=True
            ):
                epoch, position = divmod(place, self.count)
                file.seek(size * int(_shuffled(self.count, seed, epoch)[position]))
                file.readinto(slot.data)
        return {
            name: torch.from_numpy(rows[name].copy()).to(device) for name in rows.dtype.names or ()
        }

    def _build(self) -> None:
        count, needed = self._split.count, self._split.count * self._row_type.itemsize
        if needed > shutil.disk_usage(self._path.parent).free:
            raise InputError(
                f"{self._path.parent}: has no room for {needed / 1e9:.0f} GB of crops; give "
                "another --cache"
            )
        chunks = (range(first, min(first + _CHUNK, count)) for first in range(0, count, _CHUNK))
        bar = tqdm(desc="Cutting crops", total=count, disable=None, leave=False, delay=1)
        with atomic_write(self._path) as file, ThreadPoolExecutor(os.cpu_count()) as pool, bar:
            for chunk in chunks:
                file.writelines(pool.map(self._row, chunk))
                bar.update(len(chunk))
            if not file.tell():
                raise InputError(
                    f"{self._split.sample(0).name}: no frame of its set has labels and a centre"
                )

    def _row(self, index: int) -> bytes:
        """Empty for a frame that cannot be learned from."""
        sample = self._split.sample(index)
        crop_spec = self.crop_spec
        row = np.zeros((), self._row_type)
        if sample.joints is None or not sample.is_fully_labelled:
            return b""
        image = sample.image(crop_spec.color)
        if not (roi := self._centres.roi(index, sample, image)):
            return b""
        row["centre"] = roi.apparent_centre if crop_spec.color else roi.centre
        crop = Crop.look_at(crop_spec.stored_rule, row["centre"].astype(float), UP, np.array(False))
        if not isinstance(image, ColorImage):
            row["image"] = crop.cut(image)
        elif crop_spec.whole_frame:
            whole = image.resized(crop_spec.rule.size, crop_spec.rule.size)
            row["image"], row["matrix"] = whole.values, whole.camera.matrix()
        else:
            row["image"] = crop.cut_color(image)
        row["joints"], row["is_left"] = sample.joints, sample.is_left
        row["heading"] = self._benchmark.skeleton.heading(sample.joints)
        row["layer_joints"] = (sample.joints - sample.joints[0]) * (
            REACH_FROM_WRIST if self._benchmark.mano_tips else 1
        )
        if sample.corners is not None:
            row["corners"], row["holds"] = sample.corners, True
        self._add_mesh(row, sample)
        return row.tobytes()

    def _add_mesh(self, row: np.ndarray, sample: Sample) -> None:
        mano, basis = sample.mano, self._hand_model.pose_basis
        if mano and basis is not None:
            fingers = mano.fingers @ basis[1:] if mano.fingers_are == "components" else mano.fingers
            row["fingers"] = fingers + basis[0] * (mano.fingers_are != "from-flat")
            row["palm"], row["shape"], row["has_mesh"] = mano.palm, mano.shape, True


@lru_cache(2)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch % 2**32]).permutation(count)
