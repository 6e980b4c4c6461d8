"""A bag's tf tree, read alongside its frames so that memory stays flat."""

import heapq
from collections import deque
from dataclasses import dataclass, field
from functools import cached_property, reduce
from itertools import count
from typing import Any

import numpy as np

from topohand.io.clock import Clock
from topohand.io.ros_messages import pose_from
from topohand.io.sources.rosbag.reader import Bag, frame_of, stamp_of
from topohand.io.trajectory import Trajectory, pose_matrix

_TYPES = ("tf2_msgs/TFMessage", "tf/tfMessage")
_PATIENCE, _FEWEST_MESSAGES = 10.0, 500
"""The seconds of recording after a frame, and the messages in all, that are read for its poses."""
_MOST_POSES, _LATE_FRAME = 20_000, 1.0
"""What a link keeps at most, and the seconds of it before the frame in hand."""


@dataclass
class _Link:
    """From a frame to its parent."""

    parent: str
    fixed: np.ndarray | None = None
    times: deque[float] = field(default_factory=lambda: deque(maxlen=_MOST_POSES))
    poses: deque[tuple] = field(default_factory=lambda: deque(maxlen=_MOST_POSES))
    clock: Clock = field(default_factory=Clock)

    @cached_property
    def trajectory(self) -> Trajectory:
        return Trajectory(self.times, self.poses)

    def is_repeated_around(self, time: float) -> bool:
        """ROS 1 repeats a fixed transform at intervals, and dates each into the future."""
        is_constant = len(self.poses) > 1 and len(set(self.poses)) == 1
        return is_constant and self.trajectory.covers(time, 2 * (self.times[1] - self.times[0]))

    def add(self, time: float, pose: tuple, needed_from: float) -> None:
        if self.clock.restarts != self.clock.advance(time).restarts:
            self.times.clear()
            self.poses.clear()
        if not self.times or time > self.times[-1]:
            self.times.append(time)
            self.poses.append(pose)
        while len(self.times) > 2 and self.times[1] < needed_from:
            self.times.popleft()
            self.poses.popleft()


class Transforms:
    """To be asked about frames in the order of their recording."""

    def __init__(self, bag: Bag) -> None:
        self._bag = bag
        moving = (bag.messages(x) for x in bag.topics(*_TYPES) if not x.endswith("tf_static"))
        self._unread = zip(count(1), heapq.merge(*moving, key=lambda entry: entry[0]))
        self._messages_read, self._read_until = 0, -np.inf

    @cached_property
    def _links(self) -> dict[str, _Link]:
        """By the child's name."""
        return {
            _child_of(link): _Link(frame_of(link), pose_matrix(pose_from(link.transform)))
            for topic in self._bag.topics(*_TYPES)
            if topic.endswith("tf_static")
            for _, message in self._bag.messages(topic)
            for link in message.transforms
        }

    @property
    def frames(self) -> list[str]:
        """Those met so far."""
        return sorted({*self._links, *(link.parent for link in self._links.values())})

    def between(
        self, target: str, source: str, time: float, recorded: float, strict: bool
    ) -> np.ndarray | None:
        """target_from_source at a frame's stamp, or None if nothing joins the two.

        Outside the time that a moving link spans, it keeps its nearest pose, unless `strict`.
        """
        while not self._is_known(paths := self._paths(target, source), time):
            if not self._read_one(time, recorded):
                break
        if paths is None:
            return None
        root_from_target, root_from_source = (
            reduce(np.matmul, (self._pose(x, time, strict) for x in reversed(path)), np.eye(4))
            for path in paths
        )
        return np.linalg.solve(root_from_target, root_from_source)

    def _is_known(self, paths: tuple[list[str], list[str]] | None, time: float) -> bool:
        links = (self._links[child] for path in paths or () for child in path)
        return bool(paths) and all(
            x.fixed is not None or x.trajectory.covers(time, 0) for x in links
        )

    def _read_one(self, time: float, recorded: float) -> bool:
        is_past = (
            self._read_until > recorded + _PATIENCE and self._messages_read >= _FEWEST_MESSAGES
        )
        if is_past or (entry := next(self._unread, None)) is None:
            return False
        self._messages_read, (self._read_until, message) = entry
        for link in message.transforms:
            child, parent = _child_of(link), frame_of(link)
            known = self._links.get(child)
            if known is None or (known.fixed is None and known.parent != parent):
                known = self._links[child] = _Link(parent)
            stamp = stamp_of(link) or self._read_until
            known.add(stamp, pose_from(link.transform), time - _LATE_FRAME)
        return True

    def _paths(self, *ends: str) -> tuple[list[str], list[str]] | None:
        """The frames from each end up to their nearest common ancestor, without it."""
        first, second = ([end] for end in ends)
        for path in (first, second):
            while (link := self._links.get(path[-1])) and link.parent not in path:
                path.append(link.parent)
        if (common := next((frame for frame in first if frame in second), None)) is None:
            return None
        return first[: first.index(common)], second[: second.index(common)]

    def _pose(self, child: str, time: float, strict: bool) -> np.ndarray:
        if (link := self._links[child]).fixed is not None:
            return link.fixed
        if strict and not (link.trajectory.covers(time) or link.is_repeated_around(time)):
            link.trajectory.check_covers(time, f"the transform from {link.parent} to {child}")
        return link.trajectory.at(time)


def _child_of(link: Any) -> str:
    return link.child_frame_id.lstrip("/")
