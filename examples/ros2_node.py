"""A ROS 2 node that publishes each hand's 21 joints, from colour and the depth aligned to it.

    python examples/ros2_node.py --ros-args -r color:=/camera/camera/color/image_raw \
        -r depth:=/camera/camera/aligned_depth_to_color/image_raw \
        -r camera_info:=/camera/camera/color/camera_info

Every frame gives a message on hands/left and hands/right. An empty one means "no hand".
"""

import rclpy
from geometry_msgs.msg import Pose, PoseArray
from message_filters import ApproximateTimeSynchronizer, Subscriber
from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import CameraInfo, Image

from topohand import HandTracker
from topohand.io.ros_messages import camera_from, picture_from


class Hands(Node):
    def __init__(self) -> None:
        super().__init__("topohand")
        self.tracker, self.time = HandTracker(), 0.0
        self.outputs = {
            side: self.create_publisher(PoseArray, f"hands/{side}", 1) for side in ("left", "right")
        }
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
        for side, output in self.outputs.items():
            joints = next((hand.joints.tolist() for hand in hands if hand.side == side), [])
            poses = [Pose() for _ in joints]
            for pose, joint in zip(poses, joints, strict=True):
                pose.position.x, pose.position.y, pose.position.z = joint
            output.publish(PoseArray(header=color.header, poses=poses))


if __name__ == "__main__":
    rclpy.init()
    rclpy.spin(Hands())
