"""The topics of a RealSense's ROS driver, and tiny images to record on them."""

import numpy as np

from topohand import Camera

COLOR, DEPTH = "/camera/color/image_raw", "/camera/aligned_depth_to_color/image_raw"
INFO, RAW_DEPTH = "/camera/color/camera_info", "/camera/depth/image_rect_raw"
TINY = Camera(50, 50, 31.5, 23.5, 64, 48)
RGB = np.broadcast_to(np.uint8([200, 120, 40]), (48, 64, 3))
MILLIMETRES = np.random.default_rng(0).integers(400, 900, (48, 64), np.uint16)
