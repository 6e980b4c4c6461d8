"""Results that a test makes up, with no network."""

import numpy as np

from tests.support import staging
from topohand import Hand, Row
from topohand.hand import wrist_pose


def hand(id=0, left=False, score=0.9, **pose):
    joints = staging.hand(left=left, **pose).joints.astype(float)
    pixels, side = staging.CAMERA.project(joints), "left" if left else "right"
    return Hand(id, side, score, joints, pixels, np.full(21, 0.01), wrist_pose(joints, left))


def row(frame, *hands):
    """Of a clip at 30 frames a second."""
    return Row(frame, "clip.mp4", 100 + frame / 30, "given", list(hands), staging.CAMERA)
