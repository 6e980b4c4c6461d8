"""A rig's poses, clocks and focal lengths from a hand that moves in front of it."""

from topohand.calibrate.recording import calibrate
from topohand.calibrate.solve import Calibration

__all__ = ["Calibration", "calibrate"]
