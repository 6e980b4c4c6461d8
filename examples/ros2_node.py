"""A ROS 2 node that publishes hands, from colour and the depth aligned to it.

    python examples/ros2_node.py --ros-args -r color:=/camera/camera/color/image_raw \
        -r depth:=/camera/camera/aligned_depth_to_color/image_raw \
        -r camera_info:=/camera/camera/color/camera_info

For each side, in the colour's optical frame:

    hands/SIDE           PoseArray    the 21 joints, on every frame; empty means "no hand"
    hands/SIDE/wrist     PoseStamped  also the tf frame SIDE_wrist
    hands/SIDE/gripper   PoseStamped  also the tf frame SIDE_gripper
    hands/SIDE/opening   Float64      metres between the gripper's jaws
"""

import numpy as np
import rclpy
from geometry_msgs.msg import (
    Point,
    Pose,
    PoseArray,
    PoseStamped,
    Quaternion,
    Transform,
    TransformStamped,
    Vector3,
)
from message_filters import ApproximateTimeSynchronizer, Subscriber
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Float64, Header
from tf2_ros import TransformBroadcaster

from topohand import Hand, HandTracker
from topohand.geometry import quaternion_from_rotation
from topohand.io.ros_messages import camera_from, picture_from
from topohand.retargeting import gripper

SIDES = "left", "right"
TOPICS = {"": PoseArray, "/wrist": PoseStamped, "/gripper": PoseStamped, "/opening": Float64}


def fields(vector: np.ndarray) -> dict[str, float]:
    return dict(zip("xyzw", vector.tolist(), strict=False))


class Hands(Node):
    def __init__(self) -> None:
        super().__init__("topohand")
        self.tracker, self.time = HandTracker(), 0.0
        self.outputs = {
            side + topic: self.create_publisher(kind, f"hands/{side}{topic}", 1)
            for side in SIDES
            for topic, kind in TOPICS.items()
        }
        self.tf = TransformBroadcaster(self)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        topics = {"color": Image, "depth": Image, "camera_info": CameraInfo}
        inputs = [Subscriber(self, kind, x, qos_profile=newest) for x, kind in topics.items()]
        self.frames = ApproximateTimeSynchronizer(inputs, queue_size=3, slop=0.02)
        self.frames.registerCallback(self.on_frame)

    def on_frame(self, color: Image, depth: Image, info: CameraInfo) -> None:
        time = color.header.stamp.sec + color.header.stamp.nanosec / 1e9
        if time < self.time:
            self.tracker.reset()
        self.tracker.camera, self.time = camera_from(info), time
        hands = self.tracker.track(picture_from(color), picture_from(depth), time)
        for side in SIDES:
            hand = next((hand for hand in hands if hand.side == side), None)
            poses = [Pose(position=Point(**fields(x))) for x in hand.joints] if hand else []
            self.outputs[side].publish(PoseArray(header=color.header, poses=poses))
            if hand:
                self.publish_hand(hand, color.header)

    def publish_hand(self, hand: Hand, header: Header) -> None:
        jaws = gripper(hand)
        self.outputs[f"{hand.side}/opening"].publish(Float64(data=jaws.opening))
        for name, matrix in {"wrist": hand.wrist_pose, "gripper": jaws.pose}.items():
            position = fields(matrix[:3, 3])
            rotation = Quaternion(**fields(quaternion_from_rotation(matrix[:3, :3])))
            pose = Pose(position=Point(**position), orientation=rotation)
            self.outputs[f"{hand.side}/{name}"].publish(PoseStamped(header=header, pose=pose))
            transform = Transform(translation=Vector3(**position), rotation=rotation)
            frame = f"{hand.side}_{name}"
            self.tf.sendTransform(
                TransformStamped(header=header, child_frame_id=frame, transform=transform)
            )


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Hands())
