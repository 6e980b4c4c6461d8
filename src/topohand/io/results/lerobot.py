"""Episodes as a dataset in LeRobot's format v3.0, written without LeRobot, which needs torch."""

import json
import math
import shutil
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from topohand.errors import needs_extra
from topohand.geometry.skeleton import HAND
from topohand.hand import Hand
from topohand.io.results.formats import read_results
from topohand.io.results.schema import Row
from topohand.io.results.timeline import latest_seen, steady_frames
from topohand.retargeting import gripper

with needs_extra("lerobot"):
    import av
    import pyarrow as pa
    import pyarrow.parquet as pq

VIDEO_KEY = "observation.images.camera"
PARTS = ("data", f"videos/{VIDEO_KEY}", "meta")
"""The folders of a dataset. It does not load without the last."""

_SIDES = ("left", "right")
_POSE = (*"xyz", *(f"{column}_axis.{part}" for column in "xy" for part in "xyz"))
"""Two axes of the rotation: unlike a quaternion or Euler's angles, they never jump."""
_OF_A_HAND = (
    *(f"wrist.{part}" for part in _POSE),
    *(f"gripper.{part}" for part in (*_POSE, "opening")),
    *(f"joints.{joint}.{part}" for joint in HAND.names for part in "xyz"),
)
_STATE = [f"{side}.{name}" for side in _SIDES for name in _OF_A_HAND]
_VECTORS = {
    "observation.state": _STATE,
    "action": _STATE,
    "observation.hand_mask": _SIDES,
    "next.hand_mask": _SIDES,
}
_COUNTERS = ("frame_index", "episode_index", "index", "task_index")
_FILES_IN_A_CHUNK, _FILE = 1000, "chunk-{chunk_index:03d}/file-{file_index:03d}"
_DATA_PATH, _VIDEO_PATH = f"data/{_FILE}.parquet", f"videos/{{video_key}}/{_FILE}.mp4"
_QUANTILES = (1, 10, 50, 90, 99)
_MOST_SAMPLES, _SAMPLED_IMAGES = 100_000, 8
"""Rows of the dataset for its quantiles, and frames of an episode for its colours."""

Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class VideoLayout:
    """What all the videos of a dataset must share."""

    fps: int
    width: int
    height: int


@dataclass(frozen=True)
class Episode:
    results: Path
    video: Path
    """With a frame for each tick of the dataset's rate."""
    name: str
    task: str


def write_dataset(folder: Path, episodes: Sequence[Episode], layout: VideoLayout) -> None:
    """One episode at a time is in memory. Each has a data file and a video file of its own."""
    tasks, entries, total = sorted({x.task for x in episodes}), list[dict[str, Any]](), 0
    rows = sum(pq.read_metadata(episode.results).num_rows for episode in episodes)
    stride, samples = math.ceil(rows / _MOST_SAMPLES), list[Columns]()
    for index, episode in enumerate(episodes):
        columns = _hand_columns(read_results(episode.results), layout.fps)
        frames = np.arange(count := len(columns["action"]))
        counters = frames, index, total + frames, tasks.index(episode.task)
        columns["timestamp"] = (frames / layout.fps).astype("f4")
        columns |= dict(zip(_COUNTERS, np.broadcast_arrays(*counters), strict=True))

        place = dict(
            zip(("chunk_index", "file_index"), divmod(index, _FILES_IN_A_CHUNK), strict=True)
        )
        _write_table(folder / _DATA_PATH.format(**place), _table(columns))
        _link(episode.video, folder / _VIDEO_PATH.format(video_key=VIDEO_KEY, **place))
        columns[VIDEO_KEY] = _colours(episode.video)
        samples.append({name: values[::stride].copy() for name, values in columns.items()})
        video = place | {"from_timestamp": 0.0, "to_timestamp": count / layout.fps}
        entry = {
            "episode_index": index,
            "tasks": [episode.task],
            "length": count,
            "recording": episode.name,
            "dataset_from_index": total,
            "dataset_to_index": total + count,
            "data": place,
            f"videos/{VIDEO_KEY}": video,
            "meta/episodes": {"chunk_index": 0, "file_index": 0},
            "stats": {name: _statistics(name, values) for name, values in columns.items()},
        }
        entries.append(entry)
        total += count

    meta = folder / "meta"
    _write_table(meta / "tasks.parquet", _task_table(tasks))
    listing = pa.Table.from_pylist([*map(_flat, entries)])
    _write_table(meta / "episodes/chunk-000/file-000.parquet", listing)
    statistics = {
        name: _statistics(name, np.concatenate([sample[name] for sample in samples]))
        | _pooled([entry["stats"][name] for entry in entries])
        for name in samples[0]
    }
    (meta / "stats.json").write_text(json.dumps(statistics))
    (meta / "info.json").write_text(json.dumps(_info(layout, len(entries), total, tasks), indent=2))


def _hand_columns(rows: Iterable[Row], fps: int) -> Columns:
    """Of two hands of one side, the one that was there first stays, or else the likelier."""
    times, followed = list[float](), dict[str, int]()
    seen: dict[str, dict[int, np.ndarray]] = {side: {} for side in _SIDES}
    for index, row in enumerate(rows):
        times.append(row.time or 0.0)
        for side in _SIDES:
            if hands := [hand for hand in row.hands if hand.side == side]:
                hand = max(hands, key=lambda x: (x.id == followed.get(x.side), x.score))
                followed[side], seen[side][index] = hand.id, _vector(hand)
    frames = steady_frames(times, fps)
    state = np.hstack([_held(vectors, frames) for vectors in seen.values()])
    mask = np.stack([np.isin(frames, [*vectors]) for vectors in seen.values()], 1).astype("f4")
    return {
        "observation.state": state,
        "action": np.r_[state[1:], state[-1:]],
        "observation.hand_mask": mask,
        "next.hand_mask": np.r_[mask[1:], 0 * mask[-1:]],
    }


def _vector(hand: Hand) -> np.ndarray:
    jaws = gripper(hand)
    wrist, grip = (pose[:3, [3, 0, 1]].T.ravel() for pose in (hand.wrist_pose, jaws.pose))
    return np.r_[wrist, grip, jaws.opening, hand.joints.ravel()].astype("f4")


def _held(vectors: dict[int, np.ndarray], frames: np.ndarray) -> np.ndarray:
    """An unseen hand stays where it was: NaN would spoil a masked loss, and 0 the statistics."""
    if not vectors:
        return np.zeros((len(frames), len(_OF_A_HAND)), "f4")
    return np.array([*vectors.values()])[latest_seen(np.array([*vectors]), frames)]


def _colours(video: Path) -> np.ndarray:
    """Pixels from all through it, in the shape that LeRobot's statistics of an image have."""
    pixels = []
    with av.open(f"file:{video}") as container:
        for time in np.linspace(0, container.duration or 0, _SAMPLED_IMAGES, endpoint=False):
            container.seek(int(time))
            frame = next(container.decode(video=0))
            pixels.append(
                frame.to_ndarray(format="rgb24", width=16, height=16, interpolation="POINT")
            )
    return np.reshape(pixels, (-1, 3, 1, 1)).astype("f4") / 255


def _statistics(name: str, values: np.ndarray) -> dict[str, list]:
    count = _SAMPLED_IMAGES if name == VIDEO_KEY else len(values)
    values = (values[:, None] if values.ndim == 1 else values).astype(float)
    found = {x: getattr(values, x)(0) for x in ("min", "max", "mean", "std")}
    found |= zip(
        (f"q{x:02d}" for x in _QUANTILES), np.percentile(values, _QUANTILES, 0), strict=True
    )
    return {kind: value.tolist() for kind, value in found.items()} | {"count": [count]}


def _pooled(parts: list[dict[str, list]]) -> dict[str, list]:
    """What can be had exactly from the episodes' own statistics."""
    low, high, means, spreads, counts = (
        np.array([part[x] for part in parts]) for x in ("min", "max", "mean", "std", "count")
    )
    mean = np.average(means, 0, counts[:, 0])
    spread = np.sqrt(np.average(spreads**2 + (means - mean) ** 2, 0, counts[:, 0]))
    found = {"min": low.min(0), "max": high.max(0), "mean": mean, "std": spread}
    return {kind: value.tolist() for kind, value in (found | {"count": counts.sum(0)}).items()}


def _info(layout: VideoLayout, episodes: int, frames: int, tasks: list[str]) -> dict[str, Any]:
    def feature(dtype: str, shape: Sequence[int] = (1,), names: object = None) -> dict[str, Any]:
        return {"dtype": dtype, "shape": shape, "names": names}

    encoding = {"codec": "h264", "pix_fmt": "yuv420p", "channels": 3, "is_depth_map": False}
    video = feature("video", (layout.height, layout.width, 3), ("height", "width", "channels"))
    video["info"] = {f"video.{name}": value for name, value in (vars(layout) | encoding).items()}
    video["info"]["has_audio"] = False
    return {
        "codebase_version": "v3.0",
        "robot_type": "human_hands",
        "fps": layout.fps,
        "total_episodes": episodes,
        "total_frames": frames,
        "total_tasks": len(tasks),
        "chunks_size": _FILES_IN_A_CHUNK,
        "data_files_size_in_mb": 100,
        "video_files_size_in_mb": 200,
        "splits": {"train": f"0:{episodes}"},
        "data_path": _DATA_PATH,
        "video_path": _VIDEO_PATH,
        "features": {
            VIDEO_KEY: video,
            **{name: feature("float32", [len(names)], names) for name, names in _VECTORS.items()},
            "timestamp": feature("float32"),
            **dict.fromkeys(_COUNTERS, feature("int64")),
        },
    }


def _table(columns: Columns) -> pa.Table:
    return pa.table(
        {
            name: pa.FixedSizeListArray.from_arrays(x.ravel(), x.shape[1])
            if x.ndim > 1
            else x.copy()
            for name, x in columns.items()
        }
    )


def _task_table(tasks: list[str]) -> pa.Table:
    """LeRobot reads it with pandas, and takes each task from the index."""
    types = {"task_index": ("int64", "int64"), "task": ("unicode", "object")}
    columns = [
        {"name": name, "field_name": name, "pandas_type": ours, "numpy_type": its, "metadata": None}
        for name, (ours, its) in types.items()
    ]
    pandas = json.dumps({"index_columns": ["task"], "column_indexes": [], "columns": columns})
    return pa.table({"task_index": range(len(tasks)), "task": tasks}, metadata={"pandas": pandas})


def _flat(entry: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in entry.items():
        flat |= (
            _flat(value, f"{prefix}{name}/") if isinstance(value, dict) else {prefix + name: value}
        )
    return flat


def _write_table(path: Path, table: pa.Table) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path)


def _link(file: Path, path: Path) -> None:
    """A copy only where the file system has no hard links."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.hardlink_to(file)
    except OSError:
        shutil.copyfile(file, path)
