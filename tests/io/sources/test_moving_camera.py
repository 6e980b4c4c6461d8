"""A camera's pose for each frame, from a TUM file or a bag's tf. SciPy gives the answers."""

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.containers import EPOCH, Recorder
from tests.support.topics import COLOR, INFO, RGB, TINY
from topohand import InputError, Source

MOUNT = Rotation.from_rotvec([-1.2, 1.2, -1.2]), [0.1, 0, 0.05]
TIMES = np.arange(0, 1.01, 0.25)


def motion(time):
    """Steady, and through a half turn, where a quaternion changes its sign."""
    turn = Rotation.from_rotvec([0.3, 0, 0]) * Rotation.from_rotvec([0, 0, 2 + 2.5 * time])
    return turn, [0.3 * time, 1, -time]


def matrix(turn, shift):
    return np.r_[np.c_[turn.as_matrix(), shift], [[0, 0, 0, 1]]]


def lines(times, separator=" ", start=0):
    rows = ([start + x, *motion(x)[1], *motion(x)[0].as_quat(canonical=True)] for x in times)
    return [separator.join(f"{x:.6f}" for x in row) for row in rows]


def poses(place, **options):
    return np.array(
        [x.camera.world_from_camera for _, x in Source(place, **options).frames(None, None)]
    )


@pytest.fixture
def clip(tmp_path):
    np.save(tmp_path / "clip.npy", [RGB] * 8)
    return tmp_path / "clip.npy"


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(["# ground truth", "# timestamp tx ty tz qx qy qz qw", *lines(TIMES)]),
        "\ufeff" + "\r\n".join(["time,x,y,z,qx,qy,qz,qw", *lines(TIMES, ","), "", ""]),
        "\r".join(lines([*TIMES[::-1], 0.5], "\t")),
    ],
)
def test_a_trajectory_is_interpolated_to_each_frame(clip, tmp_path, text):
    (tmp_path / "poses.txt").write_bytes(text.encode())
    found = poses(clip, fps=7, trajectory=tmp_path / "poses.txt")
    assert found == pytest.approx(np.array([matrix(*motion(x / 7)) for x in range(8)]), abs=1e-5)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (lines(TIMES[:-1]), ["0.857 s", "ends at 0.750"]),
        (lines(TIMES, start=EPOCH), ["0.000 s", f"begins at {EPOCH}"]),
        ([*lines(TIMES), "1.25 0 0 0"], ["line 6", "eight numbers"]),
        ([x.replace(".", ",") for x in lines(TIMES, ";")], ["line 1", "decimal points"]),
        (["t x y z qw qx qy qz", *lines(TIMES)], ["line 1"]),
        (["0 0 0 0 0 0 0 nan"], ["line 1"]),
        (["0 0 0 0 1 1 2 3"], ["unit quaternion"]),
        (["# nothing"], ["no poses"]),
    ],
)
def test_a_trajectory_that_will_not_do_gets_one_line(topohand, clip, tmp_path, text, words):
    (path := tmp_path / "poses.txt").write_text("\n".join(text))
    topohand("predict", clip, "--fps", 7, "--trajectory", path).assert_refused(path, *words)


def test_options_that_do_not_suit_the_input(topohand, clip, tmp_path):
    (path := tmp_path / "poses.jsonl").write_text("\n".join(lines(TIMES)))
    topohand("predict", clip, "--trajectory", path).assert_refused(clip, "--fps")
    topohand("predict", clip, "--trajectory", path, "--out", path).assert_refused(
        "one of the inputs"
    )
    topohand("predict", clip, "--world-frame", "map").assert_refused(clip, "no bag")
    both = "--trajectory", path, "--world-frame", "map"
    topohand("predict", clip, *both).assert_refused("give one")


def test_a_hand_comes_out_in_the_trajectorys_world(topohand, tmp_path):
    truth = staging.hand()
    Image.fromarray(staging.millimetres(truth)).save(tmp_path / "0.png")
    (tmp_path / "poses.txt").write_text("\n".join(lines([-0.1, 0.3])))
    options = "--camera", "500,500,319.5,239.5", "--fps", 30, "--trajectory", tmp_path / "poses.txt"
    (row,) = topohand("predict", tmp_path / "0.png", *options).rows
    turn, shift = motion(0)
    assert staging.gap_mm(row["hands"][0]["joints"], turn.apply(truth.joints) + shift) < 10


def robot(path, frame_times, tf_times=TIMES, **info):
    """A camera on a head that moves; its base stands in a map."""
    bag = Recorder(path)
    bag.camera(INFO, TINY, "/optical", **info)
    bag.link("/head", "optical", *MOUNT)
    bag.link("map", "table", *MOUNT)
    for time in tf_times:
        # Recorded late, as the poses of a SLAM system are.
        bag.link("base", "head", *motion(time), time + 0.2, time)
        # As ROS 1's static_transform_publisher repeats itself.
        bag.link("map", "base", *MOUNT, time, time + 0.25)
    for time in frame_times:
        bag.image(COLOR, time, RGB)
    return bag


@pytest.mark.parametrize("name", ["a.bag", "a.mcap", "sqlite"])
def test_a_world_frame_follows_static_and_moving_transforms(tmp_path, name):
    path, mount = robot(tmp_path / name, np.arange(8) / 7).save(), matrix(*MOUNT)
    in_base = np.array([matrix(*motion(index / 7)) @ mount for index in range(8)])
    for world, expected in (("base", in_base), ("/map", mount @ in_base), ("table", in_base)):
        assert poses(path, world_frame=world) == pytest.approx(expected, abs=1e-5)
    assert poses(path, world_frame="optical") == pytest.approx(np.array([np.eye(4)] * 8))


def test_a_right_camera_in_the_left_ones_frame_stands_a_baseline_from_it(tmp_path):
    (pose,) = poses(robot(tmp_path / "a.mcap", [0], shift=0.12).save(), world_frame="optical")
    assert pose[:3, 3] == pytest.approx([0.12, 0, 0])


def test_transforms_follow_a_clock_that_is_set_back(tmp_path):
    bag = Recorder(tmp_path / "a.mcap")
    for recorded, start in ((0, 50), (2, 0)):
        for time in TIMES:
            bag.link("map", "optical", *motion(time + recorded), recorded + time, start + time)
        bag.image(COLOR, recorded + 0.4, RGB, stamp=start + 0.4, frame="optical")
    expected = np.array([matrix(*motion(time)) for time in (0.4, 2.4)])
    assert poses(bag.save(), world_frame="map") == pytest.approx(expected, abs=1e-5)


def test_a_frame_that_tf_does_not_reach_is_refused(tmp_path):
    path = robot(tmp_path / "a.mcap", [0.5, 1.1]).save()
    with pytest.raises(InputError, match=f"{EPOCH + 1}.100 s is outside .* base to head"):
        poses(path, world_frame="map")
    with pytest.raises(InputError, match=r"joins optical to odom.*base, head, map, optical, table"):
        poses(path, world_frame="odom")
