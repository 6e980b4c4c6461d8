"""ROS 1 bags, ROS 2 bags, MCAP files and RealSense's own recordings."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap_ros2.writer import Writer as Ros2McapWriter
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.containers import EPOCH, ROS2, Recorder, SoftwareRealSense
from tests.support.topics import COLOR, DEPTH, INFO, MILLIMETRES, RAW_DEPTH, RGB, TINY
from topohand import HandTracker, InputError, Source, read_results
from topohand.io.sources.time_sync import paired_by_time

CONTAINERS = ["a.BAG", "a.mcap", "ros1.mcap", "sqlite", "mcap-folder"]


def frames(path, camera=None, **options):
    return list(Source(path, **options).frames(camera, None))


def tiny(path, count=3):
    bag = Recorder(path)
    bag.camera(INFO, TINY)
    for index in range(count):
        bag.image(COLOR, index / 30, RGB)
        bag.image(DEPTH, index / 30 + 0.004, MILLIMETRES + index)
    return bag


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    """Images of a moving hand, and its joints as tracked in a folder of them."""
    truths = [staging.hand((0.01 * index, 0.08, 0.6)) for index in range(4)]
    images = [(staging.photo(x), staging.millimetres(x)) for x in truths]
    folder = tmp_path_factory.mktemp("clip")
    for stream, name in enumerate(("color", "depth")):
        (folder / name).mkdir()
        for index, both in enumerate(images):
            Image.fromarray(both[stream]).save(folder / name / f"{index}.png", compress_level=1)
    rows = HandTracker(staging.CAMERA).predict(Source(folder, fps=30))
    return images, [row.hands[0].joints for row in rows]


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_joints_of_the_folder(topohand, tmp_path, clip, name):
    bag = Recorder(tmp_path / name)
    bag.camera(INFO, staging.CAMERA)
    for index, (color, depth) in enumerate(clip[0]):
        bag.image(COLOR, index / 30, color)
        bag.image(DEPTH, index / 30, depth)
    rows = topohand("predict", bag.save()).rows
    assert [row["time"] - EPOCH for row in rows] == pytest.approx(np.arange(4) / 30, abs=1e-6)
    assert {(row["source"], row["camera"]) for row in rows} == {(name, "given")}
    assert staging.gap_mm([row["hands"][0]["joints"] for row in rows], clip[1]) < 0.05


def test_a_file_from_mcaps_own_ros_writer(tmp_path):
    with (tmp_path / "a.mcap").open("wb") as file, Ros2McapWriter(file) as writer:
        name = "sensor_msgs/msg/Image"
        schema = writer.register_msgdef(name, ROS2.generate_msgdef(name, 2)[0])
        fields = {"height": 48, "width": 64, "encoding": "bgr8", "step": 192}
        writer.write_message(
            "/image", schema, fields | {"data": RGB[..., ::-1].tobytes()}, 5 * 10**9
        )
    ((raw_frame, frame),) = frames(tmp_path / "a.mcap")
    assert (raw_frame.time, raw_frame.is_guess) == (5, True)
    assert (frame.color.values == RGB).all()


@pytest.mark.parametrize(
    ("encoding", "values"),
    [
        ("bgr8", RGB[..., ::-1]),
        ("bgra8", np.dstack([RGB[..., ::-1], RGB[..., 0]])),
        ("yuv422_yuy2", cv2.cvtColor(RGB.copy(), cv2.COLOR_RGB2YUV_YUY2)),
        ("yuv422", cv2.cvtColor(RGB.copy(), cv2.COLOR_RGB2YUV_UYVY)),
        ("bayer_rggb8", np.tile(np.uint8([[200, 120], [120, 40]]), (24, 32))),
        ("bayer_gbrg8", np.tile(np.uint8([[120, 40], [200, 120]]), (24, 32))),
        (".jpeg", RGB),
        (".png", RGB),
    ],
)
def test_colour_encodings(tmp_path, encoding, values):
    bag = Recorder(tmp_path / "a.mcap")
    if encoding.startswith("."):
        bag.compressed(f"{COLOR}/compressed", 0, values, encoding)
    else:
        bag.image(COLOR, 0, values, encoding, padding=6)
    ((_, frame),) = frames(bag.save())
    assert frame.color.values == pytest.approx(RGB.astype(int), abs=3)


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("dtype", ["u2", ">u2", "f4", ">f4"])
def test_depth_encodings(tmp_path, dtype, compressed):
    bag, expected = Recorder(tmp_path / "a.bag"), MILLIMETRES / 1000
    values = (MILLIMETRES if "u" in dtype else expected).astype(dtype)
    values[0, 0], expected[0, 0] = 0 if "u" in dtype else np.nan, 0
    bag.camera("/camera/depth/camera_info", TINY)
    if compressed:
        bag.compressed(f"{RAW_DEPTH}/compressedDepth", 0, values.astype(dtype[-2:]))
    else:
        bag.image(RAW_DEPTH, 0, values, padding=3)
    ((_, frame),) = frames(bag.save())
    assert frame.depth.metres() == pytest.approx(expected, abs=1e-4)


def test_no_frame_is_dropped_when_either_stream_has_a_gap(tmp_path):
    bag, half = Recorder(tmp_path / "a.mcap"), MILLIMETRES[::2, ::2]
    bag.camera(INFO, TINY)
    for index in range(9):
        if index != 6:
            bag.image(COLOR, index / 30, RGB)
        if index != 3:
            bag.image(DEPTH, index / 30 - 0.012, np.full_like(half, 500 + index))
    seen = [(bool(x.color), x.depth and x.depth.values[0, 0]) for _, x in frames(bag.save())]
    assert seen == [(index != 6, None if index == 3 else 500 + index) for index in range(9)]
    assert len(list(HandTracker(objects=True).predict(bag.path))) == 9


@given(st.sets(st.integers(0, 60)), st.sets(st.integers(0, 180)))
def test_pairing_keeps_every_colour_frame_in_order_and_leaves_no_moment_out(colors, depths):
    colors, depths = sorted(x / 30 for x in colors), sorted(x / 90 + 0.001 for x in depths)
    rows = list(paired_by_time(zip(colors, colors), zip(depths, depths)))  # noqa: B905
    times = [time for time, _, _ in rows]
    assert times == sorted(times)
    assert [color for _, color, _ in rows if color is not None] == colors
    assert all(min(abs(time - depth) for time in times) <= 0.05 for depth in depths)
    for time, _, depth in rows:
        assert depth is None or abs(depth - time) == min(abs(x - time) for x in depths)


@pytest.mark.parametrize(
    "stamps",
    [
        lambda time: (None, None),
        lambda time: (time, time - 5000),
        lambda time: (time, None),
        lambda time: (time - 100 * (time > 0.1),) * 2,
    ],
    ids=["empty", "two clocks", "one empty", "set back"],
)
def test_streams_pair_whatever_their_stamps(tmp_path, stamps):
    bag = Recorder(tmp_path / "a.mcap")
    bag.camera(INFO, TINY)
    for index in range(8):
        color, depth = stamps(index / 30)
        bag.image(COLOR, index / 30, RGB, stamp=color)
        bag.image(DEPTH, index / 30, np.full_like(MILLIMETRES, index), stamp=depth)
    assert [frame.depth.values[0, 0] for _, frame in frames(bag.save())] == list(range(8))
    times = [row.time - EPOCH for row in HandTracker().predict(bag.path)]
    expected = [stamps(index / 30)[0] for index in range(8)]
    assert times == pytest.approx(expected if expected[1] else np.arange(8) / 30 + 0.01, abs=1e-5)


def test_topics_are_chosen_unless_there_is_a_choice_of_cameras(topohand, tmp_path):
    def crowded(name):
        bag = tiny(tmp_path / name, 1)
        bag.compressed(f"{COLOR}/compressed", 0, RGB // 2)
        bag.image("/camera/infra1/image_rect_raw", 0, RGB[..., 0], "mono8")
        bag.image("/camera/ir/image_raw", 0, MILLIMETRES // 2)
        bag.image(RAW_DEPTH, 0, MILLIMETRES // 3)
        return bag

    ((_, frame),) = frames(crowded("one.mcap").save())
    assert (frame.color.values == RGB).all()
    assert (frame.depth.values == MILLIMETRES).all()

    bag = crowded("two.mcap")
    bag.image("/wrist/image_raw", 0, RGB // 4)
    topohand("predict", bag.save()).assert_refused(bag.path, COLOR, "/wrist", "--color-topic")
    topohand("predict", bag.path, "--color-topic", "/x").assert_refused("/x", COLOR)
    topohand("predict", bag.path, "--color-topic", DEPTH).assert_refused(DEPTH, "holds depth")
    ((raw_frame, frame),) = frames(bag.path, color_topic="/wrist/image_raw", depth_topic="none")
    assert (frame.color.values[0, 0, 0], frame.depth, raw_frame.is_guess) == (50, None, True)


def test_raw_images_take_the_lens_and_rectified_ones_the_projection(tmp_path):
    raw, rectified = replace(TINY, distortion=(-0.2, 0.05)), replace(TINY, fx=45, fy=45)
    for topic, expected in (("image_raw", raw), ("image_rect_color", rectified)):
        bag = Recorder(tmp_path / f"{topic}.bag")
        bag.camera(INFO, raw, rectified=rectified)
        bag.image(f"/camera/color/{topic}", 0, RGB)
        assert frames(bag.save())[0][1].camera == expected


def test_unregistered_depth_follows_the_transforms(topohand, tmp_path):
    def recorded(name, with_links):
        bag, turn = Recorder(tmp_path / name), Rotation.from_rotvec([0.3, -1, 0.5])
        bag.camera(INFO, staging.CAMERA)
        bag.camera("/camera/depth/camera_info", staging.RIG.depth_camera, "/depth")
        if with_links:
            offset = staging.RIG.color_from_depth
            bag.link("base", "color", turn, [1, 2, 3])
            bag.link("base", "plate", turn, [1, 2, 3] + turn.apply(offset[:3, 3]))  # noqa: RUF005
            bag.link("plate", "depth", Rotation.from_matrix(offset[:3, :3]), [0, 0, 0])
        bag.image(COLOR, 0, np.zeros((480, 640, 3), np.uint8))
        bag.image(RAW_DEPTH, 0, staging.millimetres_beside(truth))
        return bag.save()

    truth = staging.hand()
    registered = staging.clean_hand(depth=staging.millimetres(truth))
    for options in ((), ("--camera", "500,500,319.5,239.5")):
        (row,) = topohand("predict", recorded(f"{len(options)}.mcap", True), *options).rows
        assert staging.gap_mm(row["hands"][0]["joints"], registered.joints) < 5
    topohand("predict", recorded("bare.mcap", False)).assert_refused("not registered")


def test_a_recording_by_realsenses_own_sdk(tmp_path):
    rs = pytest.importorskip("pyrealsense2", exc_type=ImportError)
    truth = staging.hand()
    images = 4 * staging.millimetres_beside(truth), np.zeros((480, 640, 3), np.uint8)
    path = SoftwareRealSense(rs, staging.RIG, 0.00025).record(tmp_path, [images] * 3)
    rows = list(HandTracker().predict(path))
    assert len(rows) == 3
    registered = staging.clean_hand(depth=staging.millimetres(truth))
    assert staging.gap_mm(rows[-1].hands[0].joints, registered.joints) < 5
    assert frames(path)[0][1].camera.color_from_depth == pytest.approx(
        staging.RIG.color_from_depth, abs=1e-5
    )


def test_a_cut_mcap_keeps_its_rows_and_does_not_pass_for_finished(topohand, tmp_path):
    path, out = tiny(tmp_path / "a.mcap", 30).save(), tmp_path / "rows.parquet"
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    topohand("predict", path, "--out", out).assert_refused(path, "truncated")
    assert not out.exists()
    assert 12 < len(list(read_results(tmp_path / "rows.parquet.jsonl.partial"))) < 20


def test_bad_bags_get_one_line(topohand, tmp_path):
    path = tiny(tmp_path / "a.bag").save()
    topohand("predict", path, "--overlay", path).assert_refused(path)
    path.write_bytes(path.read_bytes()[:6000])
    topohand("predict", path).assert_refused(path, "rosbag reindex")
    bag = Recorder(tmp_path / "blind.bag")
    bag.camera(INFO, TINY)
    topohand("predict", bag.save()).assert_refused(bag.path, "no images")
    bag = Recorder(tmp_path / "odd.bag")
    bag.image(COLOR, 0, RGB, "nv21")
    topohand("predict", bag.save()).assert_refused(bag.path, COLOR, "nv21")
    bag = Recorder(tmp_path / "uncalibrated.bag")
    bag.image(DEPTH, 0, MILLIMETRES)
    with pytest.raises(InputError, match="needs a camera"):
        frames(bag.save())
