"""One camera, as each calibration tool saves it."""

import json
from dataclasses import replace

import cv2
import numpy as np
import yaml

from tests.support import staging
from topohand import Camera

K, D = [600.5, 0, 320, 0, 601, 241.5, 0, 0, 1], [-0.2, 0.05, 1e-05, -0.002, 0.01]
SIZED = Camera(600.5, 601, 320, 241.5, 640, 480)
BARE, BENT = replace(SIZED, width=None, height=None), replace(SIZED, distortion=D)
SIZE = {"width": 640, "height": 480}
ROS = f"""image_width: 640
image_height: 480
camera_name: caméra
camera_matrix:
  rows: 3
  cols: 3
  data: {K}
distortion_model: plumb_bob
distortion_coefficients: {{rows: 1, cols: 5, data: {D}}}
rectification_matrix: {{rows: 3, cols: 3, data: [1, 0, 0, 0, 1, 0, 0, 0, 1]}}
projection_matrix: {{rows: 3, cols: 4, data: [580, 0, 321, 0, 0, 581, 240, 0, 0, 0, 1, 0]}}
"""
SNAPSHOT = """Frame Info:
Type,Depth
Format,Z16
Frame Number,512
Timestamp (ms),1700000000000.25
Resolution x,640
Resolution y,480
Bytes per pixel,2

Intrinsic:,
Fx,500.000000
Fy,500.000000
PPx,319.500000
PPy,239.500000
Distorsion,Brown Conrady
"""


def opencv(suffix, matrix, distortion):
    file = cv2.FileStorage(suffix, cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    file.write("image_width", 640)
    file.write("image_height", 480)
    file.write("R", np.eye(3))
    file.write(matrix, np.reshape(K, (3, 3)))
    file.write(distortion, np.array([D]))
    return file.releaseAndGetString()


FILES = {
    "ros.yaml": (ROS, BENT),
    "echo1.txt": (yaml.dump(SIZE | {"K": K, "D": D}) + "---\nK: []\n---\n", BENT),
    "echo2.yml": (yaml.dump(SIZE | {"k": K, "d": D, "distortion_model": "plumb_bob"}), BENT),
    "cv.YML": (opencv(".yml", "cameraMatrix", "distCoeffs"), BENT),
    "old cv.yml": ("%YAML:1.0\n" + opencv(".yml", "K", "D").partition("\n")[2], BENT),
    "cv.XML": (opencv(".xml", "camera_matrix", "distortion_coefficients"), BENT),
    "cv.json": (opencv(".json", "our_own_name", "dist"), BENT),
    "realsense.json": (
        json.dumps(
            SIZE
            | {"fx": 600.5, "fy": 601, "ppx": 320, "ppy": 241.5, "coeffs": D}
            | {"model": "distortion.inverse_brown_conrady"}
        ),
        BENT,
    ),
    "viewer.CSV": (SNAPSHOT, staging.CAMERA),
    "excel.csv": (SNAPSHOT.replace(",", ";").replace(".", ","), staging.CAMERA),
    "K.txt": ("# saved by numpy\n6.005e+02 0 320\n0 601 241.5\n0.0 0.0 1.0\n", BARE),
    "K.csv": ("600.5,0,320\n0,601,241.5\n0,0,1", BARE),
    "excel K.csv": ('"600,5";0;320\n0;601;241,5\n0;0;1', BARE),
    "printed.txt": (str(np.reshape(K, (3, 3))), BARE),
    "4x4.txt": ("600.5 0 320 0\n0 601 241.5 0\n0 0 1 0\n0 0 0 1\n", BARE),
    "fisheye.yaml": (
        ROS.replace("plumb_bob", "equidistant").replace(", 0.01]", "]"),
        replace(SIZED, distortion=D[:4], fisheye=True),
    ),
}
