"""Retargeting, against dex-retargeting itself; and the examples."""

import runpy
import sys
from dataclasses import astuple, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest
import yaml
from scipy.spatial.transform import Rotation

from tests.support import staging
from tests.support.containers import Recorder
from topohand import Hand
from topohand.retargeting import gripper, joint_angles, reference_for, wrist_relative_joints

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


def placed(joints, left):
    """A right hand that is given in its palm's frame, somewhere before a camera."""
    turned = Rotation.from_rotvec([0.3, -1, 2]).apply(joints * [1, -1 if left else 1, 1])
    return Hand(0, "left" if left else "right", 1, turned + np.array([0.1, 0, 0.6]), *[None] * 3)


def jointed(angles):
    """Joints from (5, 4) angles. The thumb lies beside the fingers, turned a quarter."""
    joints = [np.zeros(3)]
    bases = (0.02, 0.03, 0), (0.09, 0.02, 0), (0.09, 0, 0), (0.085, -0.02, 0), (0.08, -0.04, 0)
    for digit, (flexion, abduction, *bends) in enumerate(angles):
        bone = Rotation.from_euler("XYZ", [0 if digit else -np.pi / 2, flexion, abduction])
        joints.append(np.array(bases[digit]))
        for bend in (0, *bends):
            bone = bone * Rotation.from_euler("y", bend)
            joints.append(joints[-1] + bone.apply([0.03, 0, 0]))
    return np.array(joints)


@pytest.mark.parametrize("left", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_joint_angles_are_those_that_posed_the_hand(seed, left):
    angles = np.random.default_rng(seed).uniform(
        [-0.3, -0.4, -0.2, -0.3], [1.7, 0.4, 2, 1.4], (5, 4)
    )
    angles[0, :2] = -0.6, 0
    found = joint_angles(placed(jointed(angles), left))
    assert list(found.values()) == pytest.approx(angles.ravel(), abs=1e-6)
    assert found["ring_pip_flexion"] == pytest.approx(angles[3, 2], abs=1e-6)
    angles[0] = -0.6, 0.8, 0, 0
    found = joint_angles(placed(jointed(angles), left))
    assert [found["thumb_cmc_flexion"], found["thumb_cmc_abduction"]] == pytest.approx([-0.6, 0.8])


@pytest.mark.parametrize("left", [False, True])
def test_a_gripper_holds_still_while_the_fingertips_meet_and_cross(left):
    hand = as_hand(staging.hand(left=left, curl=0.5, turn=(0.3, -1, 2)), left)
    thumb, index = hand.joints[[4, 8]]
    pose, opening = gripper(hand)
    assert pose[:3, :3].T @ pose[:3, :3] == pytest.approx(np.eye(3))
    assert np.linalg.det(pose) == pytest.approx(1)
    assert pose[:3, 1] @ (index - thumb) > 0.6 * opening
    assert pose[:3, 2] @ (pose[:3, 3] - hand.joints[0]) > 0.05
    for share in (1, 0.5, 0.01, 0, -0.05):
        joints = hand.joints.copy()
        joints[[4, 8]] = (thumb + index) / 2 + np.outer([-share, share], index - thumb) / 2
        closing = gripper(replace(hand, joints=joints))
        assert closing.pose == pytest.approx(pose)
        assert closing.opening == pytest.approx(
            abs(share) * np.linalg.norm(index - thumb), abs=1e-9
        )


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
    sent, bag = {}, Recorder(tmp_path / "unused")
    messages = {name.rpartition("/")[2]: kind for name, kind in bag.types.types.items()}
    messages["Pose"] = partial(messages["Pose"], orientation=None)
    ros = MagicMock(**messages)
    ros.Node = type("Node", (), {"__init__": lambda *_: None})
    ros.Node.create_publisher = lambda _node, _kind, topic, _depth: SimpleNamespace(
        publish=partial(sent.__setitem__, topic)
    )
    ros.TransformBroadcaster().sendTransform = lambda x: sent.update({x.child_frame_id: x})
    for name in ("rclpy", "rclpy.node", "rclpy.qos", "message_filters", "tf2_ros"):
        monkeypatch.setitem(sys.modules, name, ros)
    for name in ("geometry_msgs.msg", "sensor_msgs.msg", "std_msgs.msg"):
        monkeypatch.setitem(sys.modules, name, ros)
    truth = staging.hand()
    color, depth = staging.photo(truth), staging.millimetres(truth)
    bag.image("color", 0, color)
    bag.image("depth", 0, depth)
    bag.camera("camera_info", staging.CAMERA)
    runpy.run_path(EXAMPLES / "ros2_node.py")["Hands"]().on_frame(*(x for _, _, x in bag.log))

    assert [name for name in sent if "left" in name] == ["hands/left"]
    assert sent["hands/left"].poses == []
    joints = np.array([astuple(pose.position)[:3] for pose in sent["hands/right"].poses])
    assert staging.gap_mm(joints, staging.clean_hand(color, depth).joints) < 1
    assert sent["hands/right/opening"].data == pytest.approx(np.linalg.norm(joints[8] - joints[4]))
    for name, origin in {"wrist": joints[0], "gripper": joints[[4, 8]].mean(0)}.items():
        pose, link = sent[f"hands/right/{name}"].pose, sent[f"right_{name}"].transform
        assert astuple(pose.position)[:3] == astuple(link.translation)[:3] == pytest.approx(origin)
        assert pose.orientation == link.rotation
    wrist = Rotation.from_quat(astuple(sent["right_wrist"].transform.rotation)[:4])
    forwards = joints[9] - joints[0]
    assert wrist.apply([np.linalg.norm(forwards), 0, 0]) == pytest.approx(forwards, abs=1e-6)
