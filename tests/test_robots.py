"""Retargeting, against dex-retargeting itself; and the examples."""

import runpy
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import yaml

from tests.support import staging
from tests.support.containers import Recorder
from topohand import Hand
from topohand.retargeting import reference_for, wrist_relative_joints

EXAMPLES = Path(__file__).parents[1] / "examples"
# Fingers that point along z and curl towards x, as those of dex-urdf's hands do.
FINGER = """<link name="{0}"/><link name="{0}_tip"/>
<joint name="{0}_curl" type="revolute"><parent link="wrist"/><child link="{0}"/>
<origin xyz="0 0 0.09"/><axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="1" velocity="1"/>
</joint><joint name="{0}_end" type="fixed"><parent link="{0}"/><child link="{0}_tip"/>
<origin xyz="0 0 0.08"/></joint>"""
URDF = f'<robot name="hand"><link name="wrist"/>{FINGER.format("a")}{FINGER.format("b")}</robot>'
VECTOR = {
    "type": "vector",
    "target_origin_link_names": ["wrist", "wrist"],
    "target_task_link_names": ["a_tip", "b_tip"],
    "target_link_human_indices": [[0, 0], [12, 8]],
}
POSITION = {
    "type": "position",
    "target_link_names": ["a_tip", "b_tip"],
    "target_link_human_indices": [12, 8],
}


def as_hand(truth, left=False):
    return Hand(0, "left" if left else "right", 1, truth.joints.astype(float), None, None, None)


def configured(folder, settings):
    (folder / "finger.urdf").write_text(URDF)
    settings = settings | {"urdf_path": str(folder / "finger.urdf"), "low_pass_alpha": 1}
    (folder / "finger.yml").write_text(yaml.dump({"retargeting": settings}))
    return folder / "finger.yml"


@pytest.mark.parametrize("left", [False, True])
def test_joints_are_in_the_frame_that_dex_retargeting_defines(left):
    constants = pytest.importorskip("dex_retargeting.constants")
    hand = as_hand(staging.hand(left=left, turn=(0.3, -1, 2)), left)
    joints = hand.joints - hand.joints[0]
    # Its operator's frame: x back along the palm, z across it towards the thumb.
    x, across = -joints[9] / np.linalg.norm(joints[9]), joints[5] - joints[9]
    z = (across - x * (across @ x)) / np.linalg.norm(across - x * (across @ x))
    to_mano = constants.OPERATOR2MANO_LEFT if left else constants.OPERATOR2MANO_RIGHT
    expected = joints @ np.c_[x, np.cross(z, x), z] @ to_mano
    assert wrist_relative_joints(hand) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("settings", [VECTOR, POSITION])
def test_a_robots_finger_curls_with_the_hands(tmp_path, settings, left):
    pytest.importorskip("dex_retargeting")
    config = import_module("dex_retargeting.retargeting_config").RetargetingConfig
    retargeting, angles = config.load_from_file(configured(tmp_path, settings)).build(), []
    for curl in (0.0, 0.3, 0.6):
        hand = as_hand(staging.hand(left=left, curl=curl, turn=(curl, 1, 2)), left)
        angles += [retargeting.retarget(reference_for(hand, retargeting))[0] for _ in range(8)][-1:]
    assert np.diff(angles) == pytest.approx([0.55, 0.55], abs=0.25)


def test_the_retargeting_example(tmp_path, capsys):
    pytest.importorskip("dex_retargeting")
    bag = Recorder(tmp_path / "a.mcap")
    bag.camera("/depth/camera_info", staging.CAMERA)
    for index, things in enumerate([[staging.hand(curl=0.1)], [], [staging.hand(curl=0.6)]]):
        bag.image("/depth/image", index / 30, staging.millimetres(*things))
    main = runpy.run_path(EXAMPLES / "retarget.py")["main"]
    main(bag.save(), configured(tmp_path, VECTOR), tmp_path)
    heading, flat, curled = (line.split() for line in capsys.readouterr().out.splitlines())
    assert heading == ["time", "a_curl", "b_curl"]
    assert float(curled[1]) > float(flat[1]) + 0.3


def test_the_ros_example_with_real_messages_and_a_stand_in_for_ros(tmp_path, monkeypatch):
    ros = MagicMock(PoseArray=SimpleNamespace, Pose=MagicMock)
    ros.Node = type("Node", (), {"__init__": lambda *_: None})
    ros.Node.create_publisher = lambda *_: MagicMock()
    for name in ("rclpy", "rclpy.node", "rclpy.qos", "message_filters"):
        monkeypatch.setitem(sys.modules, name, ros)
    for name in ("geometry_msgs.msg", "sensor_msgs.msg"):
        monkeypatch.setitem(sys.modules, name, ros)
    truth, bag = staging.hand(), Recorder(tmp_path / "unused")
    bag.image("color", 0, staging.photo(truth))
    bag.image("depth", 0, staging.millimetres(truth))
    bag.camera("camera_info", staging.CAMERA)
    node = runpy.run_path(EXAMPLES / "ros2_node.py")["Hands"]()
    node.on_frame(*(message for _, _, message in bag.log))
    left, right = (output.publish.call_args.args[0].poses for output in node.outputs.values())
    assert left == []
    joints = [(pose.position.x, pose.position.y, pose.position.z) for pose in right]
    assert staging.gap_mm(joints, truth.joints) < 10
