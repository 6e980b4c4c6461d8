"""Bags as real drivers and recorders lay them out. The recording's own geometry decides."""

import json
import os
import struct
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import zstandard
from scipy.spatial.transform import Rotation

from tests.support.containers import EPOCH, Recorder
from tests.support.topics import COLOR, DEPTH, INFO, MILLIMETRES, RAW_DEPTH, RGB, TINY
from topohand import Camera, HandTracker, InputError, Source

WIDER, BENT = replace(TINY, fx=35, fy=35), replace(TINY, fx=60, fy=60, distortion=(-0.3, 0.1))
STILL, TURN = Rotation.identity(), Rotation.from_rotvec([0.02, -0.05, 0.01])
RECORDINGS = os.environ.get("TOPOHAND_REALSENSE_RECORDINGS")


def read(path, camera=None, **options):
    return list(Source(path, threaded=False, **options).frames(camera, None))


def only_frame(bag, **options):
    ((_, frame),) = read(bag.save(), **options)
    return frame


def shifted(x, turn=STILL):
    pose = np.eye(4)
    pose[:3, :3], pose[0, 3] = turn.as_matrix(), x
    return pose


def with_sensor(camera, sensor):
    """To compare with. Cameras are equal whatever their transforms."""
    return replace(camera, depth_camera=sensor, color_from_depth=np.eye(4))


def stream(bag, topic, values, frame, camera=TINY, **info):
    bag.image(topic, 0, values, frame=frame)
    if camera:
        bag.camera(f"{topic.rpartition('/')[0]}/camera_info", camera, frame, **info)


@pytest.fixture
def bag(tmp_path):
    return Recorder(tmp_path / "a.mcap")


@pytest.mark.parametrize("given", [None, TINY])
@pytest.mark.parametrize(
    "depth", [RAW_DEPTH, "/camera/color/depth/image", "/x/depth_registered/image"]
)
def test_depth_in_another_frame_needs_its_camera_info(bag, depth, given):
    stream(bag, COLOR, RGB, "color")
    stream(bag, depth, MILLIMETRES, "depth", None)
    bag.link("color", "depth", STILL, [0.015, 0, 0])
    with pytest.raises(InputError, match=f"no {depth.rpartition('/')[0]}/camera_info"):
        read(bag.save(), given)


@pytest.mark.parametrize(("frame", "has_tf"), [("right", True), ("right", False), ("left", False)])
def test_the_right_camera_of_a_pair_is_a_baseline_from_the_depth(bag, frame, has_tf):
    stream(bag, "/zed/right/image_rect_color", RGB, frame, shift=0.12)
    stream(bag, "/zed/depth/depth_registered", MILLIMETRES, "left")
    if has_tf:
        bag.link("left", "right", STILL, [0.12, 0, 0])
    assert only_frame(bag).camera.color_from_depth == pytest.approx(shifted(-0.12))


def test_a_zeds_copies_of_its_left_image_are_one_camera(bag):
    for topic in ("/zed/left/image_rect_color", "/zed/rgb/image_rect_color"):
        stream(bag, topic, RGB, "left")
    stream(bag, "/zed/rgb_raw/image_raw_color", RGB // 2, "left", BENT)
    stream(bag, "/zed/depth/depth_registered", MILLIMETRES, "left")
    frame = only_frame(bag)
    assert (frame.camera, frame.color.values[0, 0, 0]) == (TINY, 200)


@pytest.mark.parametrize("name", ["image_undistorted", "imageRectified", "rect/image"])
def test_undistorted_images_have_no_lens(bag, name):
    bag.image(f"/camera/color/{name}", 0, RGB)
    bag.camera(INFO, BENT, rectified=TINY)
    assert only_frame(bag).camera == TINY


def test_a_word_inside_another_says_nothing(bag):
    stream(bag, "/rectangle_picker/direct/image_raw", RGB, "color", BENT, rectified=TINY)
    assert only_frame(bag).camera == BENT


@pytest.mark.parametrize("has_own_info", [False, True])
def test_raw_colour_beside_depth_that_is_registered_to_the_rectified(bag, has_own_info):
    info = {"rectified": TINY, "turn": TURN}
    stream(bag, "/camera/rgb/image_raw", RGB // 2, "color", BENT, **info)
    bag.image("/camera/rgb/image_rect_color", 0, RGB, frame="color")
    depth = "/camera/depth_registered/image_rect"
    stream(bag, depth, MILLIMETRES, "color", BENT if has_own_info else None, **info)
    frame = only_frame(bag)
    assert (frame.camera, frame.color.values[0, 0, 0]) == (TINY, 200)
    camera = only_frame(bag, color_topic="/camera/rgb/image_raw").camera
    assert camera == with_sensor(BENT, TINY)
    assert camera.color_from_depth == pytest.approx(shifted(0, TURN.inv()))


@pytest.mark.parametrize("name", ["image_raw", "image_rect"])
@pytest.mark.parametrize(
    ("sensor", "info"),
    [
        (Camera(100, 100, 63, 47, 128, 96), {"binning": 2}),
        (Camera(50, 50, 41.5, 28.5, 100, 80), {"roi": (10, 5, 48, 64)}),
        (Camera(100, 100, 73, 52, 200, 150), {"binning": 2, "roi": (10, 5, 96, 128)}),
        # A driver that has applied the binning itself.
        (TINY, {"binning": 2}),
    ],
)
def test_binning_and_the_region_of_interest(bag, name, sensor, info):
    stream(bag, f"/camera/{name}", RGB, "color", sensor, **info)
    assert only_frame(bag).camera == TINY


def test_a_region_of_interest_that_moves(bag):
    for index, left in enumerate((10, 10, 30)):
        sensor = Camera(50, 50, 49.5, 39.5, 100, 80)
        bag.camera(INFO, sensor, roi=(left, 5, 48, 64), seconds=index / 30)
        bag.image(COLOR, index / 30, RGB)
        bag.image(DEPTH, index / 30, MILLIMETRES)
    assert [frame.camera.cx for _, frame in read(bag.save())] == [39.5, 39.5, 19.5]


@pytest.mark.parametrize("space", ["/irb120", "/iris", "/segway", "/ir", "/depth", "/mask_cell"])
def test_a_namespace_says_nothing_of_its_images(bag, space):
    stream(bag, space + COLOR, RGB, "color")
    stream(bag, space + DEPTH, MILLIMETRES, "color", None)
    stream(bag, f"{space}/camera/infra1/image_rect_raw", MILLIMETRES // 2, "depth", None)
    frame = only_frame(bag)
    assert (frame.color.values == RGB).all()
    assert (frame.depth.values == MILLIMETRES).all()


def test_an_azure_kinect_with_every_topic(bag, topohand):
    stream(bag, "/rgb/image_raw", RGB, "rgb")
    stream(bag, "/depth_to_rgb/image_raw", MILLIMETRES, "rgb")
    stream(bag, "/rgb_to_depth/image_raw", RGB // 2, "depth", WIDER)
    stream(bag, "/depth/image_raw", MILLIMETRES // 2, "depth", WIDER)
    frame = only_frame(bag)
    assert (frame.camera, frame.color.values[0, 0, 0]) == (TINY, 200)
    assert (frame.depth.values == MILLIMETRES).all()
    note = topohand("predict", bag.path).err
    assert "Passed over 2: /rgb_to_depth/image_raw, /depth/image_raw." in note


def test_two_camera_infos_in_one_namespace(bag):
    bag.image("/imi/image_raw", 0, RGB, frame="color")
    bag.image("/imi/image_depth", 0, MILLIMETRES, frame="depth")
    bag.camera("/imi/color_camera_info", TINY, "color")
    bag.camera("/imi/depth_camera_info", WIDER, "depth")
    bag.link("color", "depth", STILL, [0.03, 0, 0])
    assert only_frame(bag).camera == with_sensor(TINY, WIDER)


def test_sensors_that_move_apart_are_registered_frame_by_frame(bag):
    bag.camera(INFO, TINY)
    bag.camera("/camera/depth/camera_info", WIDER, "depth")
    for index in range(4):
        bag.image(COLOR, index, RGB)
        bag.image(RAW_DEPTH, index, MILLIMETRES)
    for seconds in (0.5, 2.5):
        bag.link("color", "depth", STILL, [seconds / 10, 0, 0], seconds)
    shifts = [frame.camera.color_from_depth[0, 3] for _, frame in read(bag.save())]
    assert shifts == pytest.approx([0.05, 0.1, 0.2, 0.25], abs=1e-6)


@pytest.mark.parametrize("bits", [10, 12, 16])
def test_mono16_is_grey_unless_it_is_named_depth(tmp_path, bits):
    grey = np.full((48, 64), 200 << (bits - 8), np.uint16)
    bag = Recorder(tmp_path / "a.mcap")
    bag.image("/camera/left/image_raw", 0, grey, "mono16")
    assert (only_frame(bag).color.values == 200).all()
    stream(bag, COLOR, RGB, "")
    frame = only_frame(bag)
    assert (frame.color.values[0, 0, 2], frame.depth) == (40, None)
    assert only_frame(bag, depth_topic="/camera/left/image_raw").depth.values[0, 0] == grey[0, 0]
    bag.image(DEPTH, 0, MILLIMETRES, "mono16")
    assert (only_frame(bag).depth.values == MILLIMETRES).all()


@pytest.mark.parametrize("name", ["take #1", "why?", "50%25 día"])
def test_a_bag_in_a_folder_of_any_name(tmp_path, name):
    bag = Recorder(tmp_path / "sqlite")
    bag.image(COLOR, 0, RGB)
    folder = bag.save().rename(tmp_path / name)
    for place in (folder, folder / "sqlite.db3"):
        assert (read(place)[0][1].color.values == RGB).all()


@pytest.mark.parametrize("name", ["a.mcap", "a.bag", "sqlite"])
@pytest.mark.parametrize("kind", ["CompressedImage", "RawImage"])
def test_foxgloves_images(tmp_path, name, kind):
    bag, png = Recorder(tmp_path / name), cv2.imencode(".png", RGB[..., ::-1])[1].ravel()
    fields = (64, 48, "rgb8", 192, RGB.ravel()) if kind == "RawImage" else (png, "png")
    bag.foxglove("/image", 0.5, kind, *fields)
    matrices = np.array(BENT.distortion), BENT.matrix().ravel(), np.eye(3).ravel(), np.zeros(12)
    bag.foxglove("/calibration", 0, "CameraCalibration", 64, 48, "plumb_bob", *matrices)
    bag.foxglove("/notes", 0, "ImageAnnotations", "of a type that is not read")
    ((raw_frame, frame),) = read(bag.save())
    assert (frame.color.values == RGB).all()
    assert (raw_frame.time, frame.camera) == (EPOCH + 0.5, BENT)


def test_a_preview_or_an_unknown_type_beside_a_drivers_images_is_passed_over(bag):
    bag.foxglove("/notes", 0, "ImageAnnotations", "")
    with pytest.raises(InputError, match="/notes is foxglove_msgs/msg/ImageAnnotations"):
        read(bag.save())
    bag.foxglove("/preview", 0, "CompressedVideo", np.zeros(9, np.uint8), "h264")
    bag.image(COLOR, 0, RGB)
    assert (only_frame(bag).color.values == RGB).all()


X264 = "keyint=6:scenecut=0:b-adapt=0:crf=8:bframes="


@pytest.mark.parametrize(
    ("name", "codec", "settings", "first"),
    [
        ("h264", "libx264", {"x264-params": f"{X264}0"}, 0),
        ("h264", "libx264", {"x264-params": f"{X264}0"}, 2),
        ("h264", "libx264", {"x264-params": f"{X264}2"}, 0),
        ("h265", "libx265", {"x265-params": "log-level=none:crf=8"}, 0),
        ("vp9", "libvpx-vp9", {"deadline": "realtime", "crf": "8"}, 0),
        ("av1", "libsvtav1", {"crf": "8"}, 0),
    ],
)
def test_a_video_gives_each_frame_its_stamp_from_the_first_key_frame(
    bag, name, codec, settings, first
):
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt = 64, 64, "yuv420p"
    encoder.time_base, encoder.options = Fraction(1, 30), settings
    greys = (np.full((64, 64, 3), 20 * index, np.uint8) for index in range(12))
    frames = (av.VideoFrame.from_ndarray(grey, "rgb24") for grey in greys)
    packets = [bytes(packet) for x in (*frames, None) for packet in encoder.encode(x)]
    for index, packet in list(enumerate(packets))[first:]:
        bag.foxglove("/video", index / 30, "CompressedVideo", np.frombuffer(packet, "u1"), name)
    found = [(30 * (x.time - EPOCH), x.color.mean() / 20) for x, _ in read(bag.save())]
    expected = np.arange(6 if first else 0, 12)
    assert np.array(found) == pytest.approx(np.c_[expected, expected], abs=0.2)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_compressed_mosaic_comes_out_in_colour(bag, bits):
    mosaic = np.tile(np.array([[200, 120], [120, 40]], f"u{bits // 8}") << (bits - 8), (24, 32))
    fields = f"bayer_rggb{bits}; png compressed ", cv2.imencode(".png", mosaic)[1].ravel()
    bag.add(COLOR, 0, bag.make("sensor_msgs/CompressedImage", bag.header(0, ""), *fields))
    assert (only_frame(bag).color.values == RGB).all()


def test_a_cut_mcap_with_transforms_gives_its_frames_up_to_the_cut(bag):
    bag.camera(INFO, TINY)
    bag.camera("/camera/depth/camera_info", WIDER, "depth")
    bag.link("color", "depth", STILL, [0.015, 0, 0])
    for index in range(5):
        bag.image(COLOR, index / 30, RGB)
        bag.image(RAW_DEPTH, index / 30, MILLIMETRES)
    data = bag.save().read_bytes()
    fourth_color = [i for i in range(len(data)) if data.startswith(b"\x28\xb5\x2f\xfd", i)][-4]
    bag.path.write_bytes(data[: fourth_color + 9])
    frames = Source(bag.path).frames(None, None)
    for _ in range(3):
        assert next(frames)[1].camera.color_from_depth == pytest.approx(shifted(0.015))
    with pytest.raises(InputError, match="truncated"):
        next(frames)


DEPTH_HOME, COLOR_HOME = "/device_0/sensor_0/Depth_0", "/device_0/sensor_1/Color_0"
OPTION, UNITS = "/device_0/sensor_0/option/Depth_Units/value", [0.0001, 0, 0.00025]


def assert_is_the_realsense(frames):
    assert [raw_frame.depth_scale for raw_frame, _ in frames] == [0.0001, 0.001, 0.00025]
    assert frames[0][1].camera == with_sensor(BENT, WIDER)
    assert frames[0][1].camera.color_from_depth == pytest.approx(shifted(0.015, TURN), abs=1e-5)


@pytest.mark.parametrize("compressed", [False, True])
def test_realsenses_db3_has_text_and_a_unit_for_each_frame(tmp_path, compressed):
    def note(topic, text, seconds=0):
        bag.add(topic, seconds, bag.make("std_msgs/String", text))

    bag = Recorder(tmp_path / "sqlite")
    note(OPTION, "0.001000")
    for home, camera, pose in (
        (DEPTH_HOME, WIDER, np.eye(4)),
        (COLOR_HOME, BENT, shifted(0.015, TURN)),
    ):
        coeffs = ",".join(map(str, [*camera.distortion, 0, 0, 0, 0, 0][:5]))
        lens = f"fx={camera.fx};ppx=31.5;fy={camera.fy};ppy=23.5;model=Brown Conrady"
        note(f"{home}/camera_info", f"width=64;height=48;{lens};coeffs={coeffs}")
        turn, shift = (",".join(f"{x:f}" for x in y) for y in (pose[:3, :3].T.flat, pose[:3, 3]))
        note(f"{home}/tf/ref_1", f"rotation={turn};translation={shift}")
    for index, unit in enumerate(UNITS):
        bag.image(f"{DEPTH_HOME}/image/data", index, MILLIMETRES, "mono16", frame="Depth")
        bag.image(f"{COLOR_HOME}/image/data", index, RGB, frame="Color")
        note(f"{DEPTH_HOME}/image/metadata", f"Frame number=1;depth_units={unit:f};", index)
    path = bag.save(lambda _, data: zstandard.compress(data) if compressed else data)
    assert_is_the_realsense(read(path / "sqlite.db3"))


def test_realsenses_bag_has_a_unit_after_each_image(tmp_path):
    bag, units = Recorder(tmp_path / "a.bag"), iter(UNITS)
    bag.add(OPTION, 0, bag.make("std_msgs/Float32", 0.001))
    for home, camera, turn, x in ((DEPTH_HOME, WIDER, STILL, 0), (COLOR_HOME, BENT, TURN, 0.015)):
        bag.camera(f"{home}/info/camera_info", camera, "")
        bag.add(f"{home}/tf/0", 0, bag.transform(turn, [x, 0, 0]))
    for index in range(3):
        bag.image(f"{DEPTH_HOME}/image/data", index, MILLIMETRES, "mono16", frame="1")
        bag.image(f"{COLOR_HOME}/image/data", index, RGB, frame="1")

    def with_unit(topic, data):
        return (
            data + struct.pack("<f", next(units)) if topic.endswith("Depth_0/image/data") else data
        )

    assert_is_the_realsense(read(bag.save(with_unit)))


@pytest.mark.skipif(not RECORDINGS, reason="TOPOHAND_REALSENSE_RECORDINGS names no folder")
def test_recordings_by_each_version_of_the_sdk():
    truth, errors = json.loads(Path(RECORDINGS, "joints.json").read_text()), []
    for path in Path(RECORDINGS).glob("rs_*"):
        for row in HandTracker().predict(path):
            errors.append(np.linalg.norm(row.hands[0].joints - truth, axis=1).mean())
    assert max(errors) < 0.025
