"""A 190-degree lens, to its edge. The answers come from the lens's formula, written out here."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from topohand import Camera, InputError
from topohand.images.color import ColorImage
from topohand.images.crop import Crop, CropRule
from topohand.images.depth import DepthImage
from topohand.images.registration import registered

FISHEYE = Camera(280, 280, 479.5, 479.5, 960, 960, distortion=(0.02, -0.005), fisheye=True)
RULE = CropRule(112, 0.22)


def ray(degrees, azimuth=0.6):
    angle = np.radians(degrees)
    return np.array([np.cos(azimuth), np.sin(azimuth), 0]) * np.sin(angle) + [0, 0, np.cos(angle)]


def pixel(degrees, azimuth=0.6):
    angle = np.radians(degrees)
    radius = 280 * angle * (1 + 0.02 * angle**2 - 0.005 * angle**4)
    return 479.5 + radius * np.array([np.cos(azimuth), np.sin(azimuth)])


def looking_at(centre):
    return Crop.look_at(RULE, centre, np.array([1.0, -2, 0.5]), np.array(False))


@pytest.mark.parametrize("degrees", [0, 30, 77, 89, 90, 95, 110])
def test_rays_and_pixels_correspond(degrees):
    assert FISHEYE.project(0.4 * ray(degrees)) == pytest.approx(pixel(degrees))
    assert FISHEYE.rays(pixel(degrees)) == pytest.approx(ray(degrees), abs=1e-6)
    if degrees != 90:
        point = 0.4 * ray(degrees)
        assert FISHEYE.unproject(np.r_[pixel(degrees), point[2]]) == pytest.approx(point, abs=1e-5)


@pytest.mark.parametrize("distortion", [(), (-0.2, 0.05, 0.001, 0.002)])
def test_an_ordinary_lens_has_unit_rays_and_sees_nothing_behind(distortion):
    camera = Camera(500, 500, 319.5, 239.5, distortion=distortion)
    assert camera.rays(camera.project(2 * ray(25))) == pytest.approx(ray(25), abs=1e-6)
    assert abs(camera.project(ray(170))).min() > 10_000


@pytest.mark.parametrize("degrees", [20, 80, 90, 95])
def test_a_colour_crop_shows_a_point_where_it_encodes_it(degrees):
    (v, u), (x, y) = np.ogrid[:960, :960], pixel(degrees)
    spot = (255 * np.exp(-((u - x) ** 2 + (v - y) ** 2) / 3**2)).astype("u1")
    crop = looking_at(0.5 * ray(degrees - 4, 0.65))
    moments = cv2.moments(crop.cut_color(ColorImage(np.dstack([spot] * 3), FISHEYE))[..., 0].copy())
    expected = (crop.encode(0.5 * ray(degrees)[None])[0, :2] + 1) * 56 - 0.5
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert found == pytest.approx(expected, abs=0.15)


@pytest.mark.parametrize("camera", [FISHEYE, replace(FISHEYE, distortion=(), fisheye=False)])
@pytest.mark.parametrize("degrees", [170, 180])
def test_a_view_backwards_is_black(camera, degrees):
    white = ColorImage(np.full((960, 960, 3), 255, "u1"), camera)
    assert not looking_at(0.5 * ray(degrees)).cut_color(white).any()


def test_a_depth_crop_far_off_the_axis_shows_a_sphere_around_the_camera():
    v, u = np.indices((960, 960))
    z = 0.8 * np.cos(np.hypot(u - 479.5, v - 479.5) / 280)
    image = DepthImage(z, 1.0, replace(FISHEYE, distortion=()))
    metres = 0.8 + 0.11 * looking_at(0.8 * ray(80)).cut(image)
    assert np.median(metres[50:62, 50:62]) == pytest.approx(0.8, abs=0.002)


def test_registered_depth_covers_what_the_fisheye_sees():
    pose = np.eye(4)
    pose[:3, :3] = cv2.Rodrigues(np.array([0, np.radians(75), 0]))[0]
    sensor = Camera(300, 300, 79.5, 59.5, 160, 120)
    camera = replace(FISHEYE, depth_camera=sensor, color_from_depth=pose)
    seen, point = registered(DepthImage(np.ones((120, 160)), 1.0, sensor), camera), ray(75, 0)
    assert seen.sample(*seen.camera.project(point[None]).T) == pytest.approx(point[2], abs=0.005)


def test_the_widest_view_is_a_fisheyes_own():
    Camera(160, 160, 959.5, 269.5, fisheye=True).check_image(540, 1920)
    with pytest.raises(InputError, match="give them in pixels"):
        Camera(1.8, 1.8, 959.5, 269.5, fisheye=True).check_image(540, 1920)
