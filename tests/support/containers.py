"""Videos and bags, each written by its format's own library."""

import gc
import struct
import time
from fractions import Fraction

import av
import cv2
import numpy as np
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

EPOCH = 1_700_000_000
ROS1, ROS2 = get_typestore(Stores.ROS1_NOETIC), get_typestore(Stores.ROS2_HUMBLE)
ROS1.register(
    get_types_from_msg("geometry_msgs/TransformStamped[] transforms", "tf2_msgs/msg/TFMessage")
)
_FOXGLOVE = {
    "CompressedImage": "uint8[] data\nstring format",
    "CompressedVideo": "uint8[] data\nstring format",
    "RawImage": "uint32 width\nuint32 height\nstring encoding\nuint32 step\nuint8[] data",
    "CameraCalibration": "uint32 width\nuint32 height\nstring distortion_model\nfloat64[] d\n"
    "float64[9] k\nfloat64[9] r\nfloat64[12] p",
    "ImageAnnotations": "string text",
}
for _store, _time in ((ROS1, "time"), (ROS2, "builtin_interfaces/Time")):
    for _name, _fields in _FOXGLOVE.items():
        _text = f"{_time} timestamp\nstring frame_id\n{_fields}"
        _store.register(get_types_from_msg(_text, f"foxglove_msgs/msg/{_name}"))
_H264 = "libx264", {"crf": "12"}
_CODECS = {
    ".webm": ("libvpx-vp9", {"crf": "12", "deadline": "realtime"}),
    ".mpg": ("mpeg2video", {}),
    ".wmv": ("wmv2", {}),
}


def write_video(path, images, times=None, degrees=0, mirrored=False, **options):
    """`degrees` is how far anticlockwise a player must turn it. Depth is stored without loss."""
    is_depth, tick = images[0].ndim == 2, Fraction(1, 600 if times else 30)
    with av.open(f"file:{path}", "w", options=options) as container:
        codec, settings = ("ffv1", {}) if is_depth else _CODECS.get(path.suffix, _H264)
        stream = container.add_stream(codec, 30, settings, time_base=tick)
        encoder = stream.codec_context
        encoder.height, encoder.width = images[0].shape[:2]
        encoder.pix_fmt = "gray16le" if is_depth else "yuv420p"
        if degrees or mirrored:
            stream.set_display_rotation(degrees, hflip=mirrored)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(image, "gray16le" if is_depth else "rgb24")
            frame.pts, frame.time_base = round((times[index] if times else index / 30) / tick), tick
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


class Recorder:
    """Collects messages, and saves them as ROS 1, ROS 2 or MCAP according to the path."""

    def __init__(self, path):
        self.path, self.log = path, []
        self.is_ros1 = path.suffix.lower() == ".bag" or "ros1" in path.name
        self.types = ROS1 if self.is_ros1 else ROS2

    def make(self, name, *values, **fields):
        return self.types.types[name.replace("/", "/msg/")](*values, **fields)

    def header(self, seconds, frame):
        nanoseconds = 0 if seconds is None else EPOCH * 10**9 + round(seconds * 1e9)
        stamp = self.make("builtin_interfaces/Time", *divmod(nanoseconds, 10**9))
        return self.make("std_msgs/Header", *[0] * self.is_ros1, stamp, frame)

    def add(self, topic, seconds, message):
        self.log.append((EPOCH * 10**9 + round((seconds + 0.01) * 1e9), topic, message))

    def image(self, topic, seconds, values, encoding=None, padding=0, stamp=..., frame=""):
        encoding = encoding or {"u1": "rgb8", "u2": "16UC1", "f4": "32FC1"}[values.dtype.str[1:]]
        rows = np.ascontiguousarray(values).reshape(len(values), -1).view(np.uint8)
        rows = np.pad(rows, [(0, 0), (0, padding)])
        header = self.header(seconds if stamp is ... else stamp, frame)
        layout = *values.shape[:2], encoding, values.dtype.str[0] == ">", rows.shape[1]
        self.add(topic, seconds, self.make("sensor_msgs/Image", header, *layout, rows.ravel()))

    def compressed(self, topic, seconds, values, suffix=".png"):
        """As image_transport does it."""
        if values.ndim == 3:
            kind, data = f"rgb8; {suffix[1:]} compressed bgr8", _encode(suffix, values[..., ::-1])
        elif values.dtype == np.uint16:
            kind, data = "16UC1; compressedDepth png", bytes(12) + _encode(".png", values)
        else:
            a, b = 10100.0, 1 - 10100.0 / 10
            inverse = np.where(values > 0, a / values.clip(1e-3) + b, 0).round().astype(np.uint16)
            kind, data = "32FC1; compressedDepth", struct.pack("<iff", 0, a, b)
            data += _encode(".png", inverse)
        fields = self.header(seconds, ""), kind, np.frombuffer(data, np.uint8)
        self.add(topic, seconds, self.make("sensor_msgs/CompressedImage", *fields))

    def foxglove(self, topic, seconds, kind, *fields, frame=""):
        stamp = self.header(seconds, frame).stamp
        self.add(topic, seconds, self.make(f"foxglove_msgs/{kind}", stamp, frame, *fields))

    def camera(
        self,
        topic,
        camera,
        frame="color",
        rectified=None,
        shift=0,
        turn=None,
        binning=0,
        roi=None,
        seconds=0,
    ):
        """`shift` is metres to the right of the frame; `roi` is x, y, height and width."""
        projection = (rectified or camera).matrix() @ np.c_[np.eye(3), [-shift, 0, 0]]
        distortion = np.array([*camera.distortion, 0, 0, 0, 0, 0.0][:5])
        rotation = turn.as_matrix() if turn else np.eye(3)
        matrices = camera.matrix().ravel(), rotation.ravel(), projection.ravel()
        region = binning, binning, self.make("sensor_msgs/RegionOfInterest", *roi or [0] * 4, False)
        fields = camera.height, camera.width, "plumb_bob", distortion, *matrices, *region
        header = self.header(seconds, frame)
        self.add(topic, seconds, self.make("sensor_msgs/CameraInfo", header, *fields))

    def transform(self, rotation, shift):
        return self.make(
            "geometry_msgs/Transform",
            self.make("geometry_msgs/Vector3", *shift),
            self.make("geometry_msgs/Quaternion", *rotation.as_quat()),
        )

    def link(self, parent, child, rotation, shift, seconds=None, stamp=None):
        """Static, unless it has a time."""
        header = self.header((seconds or 0) if stamp is None else stamp, parent)
        link = self.make(
            "geometry_msgs/TransformStamped", header, child, self.transform(rotation, shift)
        )
        topic = "/tf_static" if seconds is None else "/tf"
        self.add(topic, seconds or 0, self.make("tf2_msgs/TFMessage", [link]))

    def save(self, changed=lambda topic, data: data):
        serialise = self.types.serialize_ros1 if self.is_ros1 else self.types.serialize_cdr
        log = [
            (
                nanoseconds,
                topic,
                message.__msgtype__,
                changed(topic, bytes(serialise(message, message.__msgtype__))),
            )
            for nanoseconds, topic, message in sorted(self.log, key=lambda entry: entry[0])
        ]
        topics = {topic: name for _, topic, name, _ in log}
        (self._save_mcap if self.path.suffix.lower() == ".mcap" else self._save_bag)(topics, log)
        return self.path

    def _save_bag(self, topics, log):
        if self.is_ros1:
            writer = rosbag1.Writer(self.path)
            writer.set_compression(writer.CompressionFormat.LZ4)
        else:
            storage = rosbag2.StoragePlugin["MCAP" if "mcap" in self.path.name else "SQLITE3"]
            writer = rosbag2.Writer(self.path, version=9, storage_plugin=storage)
        with writer:
            ids = {x: writer.add_connection(x, topics[x], typestore=self.types) for x in topics}
            for nanoseconds, topic, _, data in log:
                writer.write(ids[topic], nanoseconds, data)

    def _save_mcap(self, topics, log):
        version, encoding = ("ros1", "ros1") if self.is_ros1 else ("ros2", "cdr")
        with self.path.open("wb") as file:
            writer, ids = McapWriter(file, chunk_size=1000), {}
            writer.start(version)
            for topic, name in topics.items():
                text = self.types.generate_msgdef(name, int(version[-1]))[0].encode()
                spelt = name.replace("/msg", "") if self.is_ros1 else name
                schema = writer.register_schema(spelt, f"{version}msg", text)
                ids[topic] = writer.register_channel(topic, encoding, schema)
            for nanoseconds, topic, _, data in log:
                writer.add_message(ids[topic], nanoseconds, data, nanoseconds)
            writer.finish()


def _encode(suffix, values):
    return cv2.imencode(suffix, values)[1].tobytes()


class SoftwareRealSense:
    """A device of RealSense's own SDK, that shows what it is given."""

    def __init__(self, rs, camera, depth_scale):
        self.rs, self.device, self.scale, self._lent = rs, rs.software_device(), depth_scale, []
        self.device.create_matcher(rs.matchers.default)
        self.sensors = [self.device.add_sensor(name) for name in ("Stereo Module", "RGB Camera")]
        kinds = (rs.stream.depth, rs.format.z16, 2), (rs.stream.color, rs.format.rgb8, 3)
        self.profiles = []
        for uid, each in enumerate((camera.depth_camera, camera)):
            lens, stream = rs.intrinsics(), rs.video_stream()
            lens.fx, lens.fy, lens.ppx, lens.ppy = each.fx, each.fy, each.cx, each.cy
            lens.width, lens.height = stream.width, stream.height = each.width, each.height
            lens.model, lens.coeffs = rs.distortion.brown_conrady, [*each.distortion, *[0] * 5][:5]
            stream.type, stream.fmt, stream.bpp = kinds[uid]
            stream.uid, stream.index, stream.fps, stream.intrinsics = uid, 0, 30, lens
            self.profiles.append(self.sensors[uid].add_video_stream(stream, True))
        self.sensors[0].add_read_only_option(rs.option.depth_units, depth_scale)
        offset = rs.extrinsics()
        offset.rotation = camera.color_from_depth[:3, :3].T.ravel().tolist()
        offset.translation = camera.color_from_depth[:3, 3].tolist()
        self.profiles[0].register_extrinsics_to(self.profiles[1], offset)

    def show(self, number, depth, color):
        for sensor, profile, values in zip(
            self.sensors, self.profiles, (depth, color), strict=True
        ):
            frame = self.rs.software_video_frame()
            frame.bpp, frame.stride = values[0, 0].nbytes, values[0].nbytes
            frame.pixels, frame.depth_units = values.ravel().view(np.uint8), self.scale
            frame.timestamp, frame.frame_number = 1000 * (EPOCH + number / 30), number + 1
            frame.domain = self.rs.timestamp_domain.global_time
            frame.profile = profile.as_video_stream_profile()
            sensor.on_video_frame(frame)
            self._lent.append(frame)
        time.sleep(1 / 30)

    def record(self, folder, frames):
        """To .bag, or to the .db3 that took its place in version 2.57."""
        try:
            recorder = self.rs.recorder(str(path := folder / "realsense.bag"), self.device)
        except RuntimeError:
            recorder = self.rs.recorder(str(path := folder / "realsense.db3"), self.device)
        sensors = recorder.query_sensors()
        for index, profile in enumerate(self.profiles):
            sensors[index].open(profile)
            sensors[index].start(lambda _: None)
        for number, (depth, color) in enumerate(frames):
            self.show(number, depth, color)
        time.sleep(0.3)
        while sensors:
            sensors[-1].stop()
            sensors.pop().close()
        # The file is closed only when the recorder is gone.
        del recorder
        gc.collect()
        return path
