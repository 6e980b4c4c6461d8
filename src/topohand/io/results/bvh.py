"""A clip as BVH motion capture: a skeleton of the 21 joints for each hand that is seen at once.

A skeleton cannot come and go, so the tracks of one side share one unless they overlap in time.
"""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from typing import BinaryIO

import numpy as np

from topohand.geometry import length, rotation_from_vector, rotvec_between, unit
from topohand.geometry.skeleton import HAND
from topohand.hand import Hand
from topohand.io.results.schema import Row, RowDict
from topohand.io.results.timeline import frame_rate, latest_seen, steady_frames

_POSITION, _ROTATION = "Xposition Yposition Zposition", "Zrotation Xrotation Yrotation"
_FRAMES_AT_ONCE = 1024


class _Skeleton:
    """Flat at rest, with each digit pointing straight away from the wrist."""

    def __init__(self) -> None:
        self._frames, self._poses, self._joints = array("q"), array("f"), array("f")
        self._bases, self._lengths = np.zeros((5, 3)), np.zeros((5, 3))

    def add(self, frame: int, hand: Hand) -> None:
        digits = (hand.joints[1:] - hand.wrist_pose[:3, 3]) @ hand.wrist_pose[:3, :3]
        digits = digits.reshape(5, 4, 3)
        self._frames.append(frame)
        self._poses.extend(hand.wrist_pose[:3].ravel())
        self._joints.extend(digits[:, 1:].ravel())
        self._bases += (digits[:, 0] - self._bases) / len(self._frames)
        self._lengths += (length(np.diff(digits, axis=1)) - self._lengths) / len(self._frames)

    def hierarchy(self, name: str) -> Iterator[str]:
        yield from _opening(f"JOINT {name}_wrist", np.zeros(3), f"6 {_POSITION} {_ROTATION}")
        for digit, base in enumerate(self._bases):
            bones = self._lengths[digit, :, None] * unit(base)
            for joint, offset in enumerate([base, *bones[:2]], 1 + 4 * digit):
                yield from _opening(f"JOINT {name}_{HAND.names[joint]}", offset, f"3 {_ROTATION}")
            yield from _opening("End Site", bones[2])
            yield from "}" * 4
        yield "}"

    def channels(self, frames: np.ndarray) -> np.ndarray:
        """Each bone points at its true end, so the errors of fixed lengths do not accumulate."""
        shown = latest_seen(np.frombuffer(self._frames, "i8"), frames)
        poses = np.frombuffer(self._poses, "f4").reshape(-1, 3, 4)[shown]
        ends = np.frombuffer(self._joints, "f4").reshape(-1, 5, 3, 3)[shown]
        along, start, parent, turns = unit(self._bases), self._bases, np.eye(3), []
        for bone in range(3):
            target = np.einsum("...i,...ij->...j", ends[:, :, bone] - start, parent)
            turns.append(
                rotation_from_vector(rotvec_between(np.broadcast_to(along, target.shape), target))
            )
            parent = parent @ turns[-1]
            start = start + (parent @ along[..., None])[..., 0] * self._lengths[:, bone, None]
        digits = _euler_degrees(np.stack(turns, 2)).reshape(len(frames), -1)
        return np.c_[poses[..., 3], _euler_degrees(poses[..., :3]), digits]


def write_bvh(file: BinaryIO, rows: Iterable[RowDict]) -> None:
    skeletons, times = defaultdict[str, _Skeleton](_Skeleton), array("d")
    names, has_world = dict[tuple[str, int], str](), False
    for frame, row in enumerate(map(Row.from_dict, rows)):
        times.append(row.time or 0.0)
        has_world = bool(row.calibration and row.calibration.world_from_camera is not None)
        for name, hand in _named(row.hands, names).items():
            skeletons[name].add(frame, hand)

    frames = steady_frames(times, rate := frame_rate(times))
    lines = ["HIERARCHY", *_opening("ROOT topohand", np.zeros(3), f"6 {_POSITION} {_ROTATION}")]
    lines += [line for name, skeleton in skeletons.items() for line in skeleton.hierarchy(name)]
    lines += ["}", "MOTION", f"Frames: {len(frames)}", f"Frame Time: {1 / rate:.8f}"]
    file.writelines(_indented(lines))
    # BVH has y up. A world has z up, and a camera has y down.
    root = 0, 0, 0, 0, -90 if has_world else 180, 0
    for some in np.split(frames, range(_FRAMES_AT_ONCE, len(frames), _FRAMES_AT_ONCE)):
        channels = [skeleton.channels(some) for skeleton in skeletons.values()]
        np.savetxt(file, np.hstack([np.tile(root, (len(some), 1)), *channels]), "%.5f")


def _named(hands: list[Hand], names: dict[tuple[str, int], str]) -> dict[str, Hand]:
    """By skeleton: "left", "left2" and so on. `names` remembers that of each track."""
    named = dict[str, Hand]()
    for hand in sorted(hands, key=lambda hand: (hand.side, hand.id) not in names):
        name = names.get((hand.side, hand.id), hand.side)
        others = (f"{hand.side}{number if number > 1 else ''}" for number in count(1))
        while name in named:
            name = next(others)
        named[name], names[hand.side, hand.id] = hand, name
    return named


def _opening(title: str, offset: np.ndarray, channels: str | None = None) -> list[str]:
    lines = [title, "{", "OFFSET {:.5f} {:.5f} {:.5f}".format(*offset)]
    return [*lines, f"CHANNELS {channels}"] if channels else lines


def _indented(lines: list[str]) -> Iterator[bytes]:
    depth = 0
    for line in lines:
        depth -= line == "}"
        yield b"\t" * depth + line.encode() + b"\n"
        depth += line == "{"


def _euler_degrees(rotations: np.ndarray) -> np.ndarray:
    """About z, then the new x, then the new y. The last comes from the first: no gimbal lock."""
    first, second, third = np.moveaxis(rotations.astype(float), -2, 0)
    z = np.arctan2(-first[..., 1], second[..., 1])
    x = np.arctan2(third[..., 1], np.hypot(first[..., 1], second[..., 1]))
    unturned = np.cos(z)[..., None] * first + np.sin(z)[..., None] * second
    return np.degrees(np.stack([z, x, np.arctan2(unturned[..., 2], unturned[..., 0])], -1))
