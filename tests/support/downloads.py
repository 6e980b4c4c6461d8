"""Small rendered datasets, laid out as the benchmarks' downloads are.

Nothing here uses the readers' tables: joints are put in each native order by name.
"""

import json
import pickle
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
import trimesh
from PIL import Image
from scipy.io import savemat

from tests.support import staging
from topohand import Camera
from topohand.geometry.skeleton import HAND

THUMB = ["thumb_cmc", "thumb_mcp", "thumb_ip", "thumb_tip"]
INDEX, MIDDLE, RING, LITTLE = (
    [f"{finger}_{joint}" for joint in ("mcp", "pip", "dip", "tip")]
    for finger in ("index", "middle", "ring", "little")
)
FINGERS = [THUMB, INDEX, MIDDLE, RING, LITTLE]
MSRA = ["wrist", *INDEX, *MIDDLE, *RING, *LITTLE, *THUMB]
HANDS17 = ["wrist", *(x[0] for x in FINGERS), *(joint for x in FINGERS for joint in x[1:])]
HO3D = [
    "wrist",
    *INDEX[:3],
    *MIDDLE[:3],
    *LITTLE[:3],
    *RING[:3],
    *THUMB[:3],
    *(x[3] for x in FINGERS),
]
ICVL = ["wrist", *(x[joint] for x in FINGERS for joint in (0, 1, 3))]
NYU = [*(x[joint] for x in FINGERS[:0:-1] for joint in (3, 2, 2, 1, 1, 0))]
NYU += [
    *(THUMB[joint] for joint in (3, 2, 2, 1, 1, 0)),
    "wrist",
    "wrist",
    "middle_mcp",
    *["wrist"] * 3,
]

FLIP = np.array([1, -1, -1])
SR300 = Camera(475.065948, 475.065857, 315.944855, 245.287079, 640, 480)
SMALL = Camera(300, 300, 110, 115, 224, 224)
HALF_SIZE, HELD_AT = np.array([0.02, 0.03, 0.015]), np.array([0.05, -0.03, -0.05])
SIGNS = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])


@dataclass
class Shot:
    joints: np.ndarray
    corners: np.ndarray
    depth: np.ndarray
    color: np.ndarray

    def named(self, names):
        return self.joints[[HAND.names.index(name) for name in names]]


@cache
def shot(number, camera, left=False):
    """The wrist is at (0.02 + 0.01 number, 0.08, 0.6), with a box in front of the palm."""
    wrist = np.array([0.02 + 0.01 * number, 0.08, 0.6])
    hand = staging.hand(wrist, left, curl=0.1 + 0.2 * number, turn=(0, 0.1 * number, 0))
    things = hand, staging.box(list(wrist + HELD_AT), list(HALF_SIZE))
    images = staging.millimetres(*things, camera=camera), staging.photo(*things, camera=camera)
    return Shot(hand.joints.astype(float), wrist + HELD_AT + SIGNS * HALF_SIZE, *images)


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path, compress_level=1)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def line(name, values, separator=" "):
    return separator.join([*name.split(), *(f"{x:.5f}" for x in np.ravel(values))]) + "\n"


def model_file(path):
    put(path, trimesh.creation.box(2 * HALF_SIZE).export(file_type=path.suffix[1:]))


def nyu(root):
    for part, numbers in (("train", (0, 1, 2)), ("test", (0, 1))):
        xyz = np.zeros((3, len(numbers), 36, 3))
        for number in numbers:
            frame = shot(number, Camera(588.03, 587.07, 320, 240, 640, 480))
            xyz[0, number] = frame.named(NYU) * [1000, -1000, 1000]
            packed = np.dstack([0 * frame.depth, frame.depth // 256, frame.depth % 256])
            put(root / f"dataset/{part}/depth_1_{number + 1:07d}.png", packed.astype("u1"))
        savemat(root / f"dataset/{part}/joint_data.mat", {"joint_xyz": xyz})


def icvl(root):
    camera, rows = Camera(240.99, 240.96, 160, 120, 320, 240), {}
    for number, folder in enumerate(
        ("Testing/Depth/test_seq_1", "Testing/Depth/test_seq_2", "Training/Depth/201403121135")
    ):
        frame = shot(number, camera, left=True)
        put(
            root / folder / "image_0000.png",
            np.where(frame.depth > 1000, 32001, frame.depth).astype("u2"),
        )
        uvd = np.c_[camera.project(frame.named(ICVL)), 1000 * frame.named(ICVL)[:, 2]]
        rows[number] = line(f"{folder.split('/')[-1]}/image_0000.png", uvd).replace("\n", " \r\r\n")
    put(root / "Testing/test_seq_1.txt", rows[0])
    put(root / "Testing/test_seq_2.txt", rows[1])
    put(root / "Training/labels.txt", rows[2].replace("image_0000", "missing") + rows[2])


def msra(root):
    for subject in range(9):
        frame = shot(subject % 3, Camera(241.42, 241.42, 160, 120, 320, 240))
        for gesture in [*"123456789", "I", "IP", "L", "MP", "RP", "T", "TIP", "Y"]:
            put(root / f"cvpr15_MSRAHandGestureDB/P{subject}/{gesture}/joint.txt", "0\n")
        folder, depth = (
            root / f"cvpr15_MSRAHandGestureDB/P{subject}/IP",
            frame.depth[50:200, 100:230],
        )
        put(folder / "joint.txt", "1\n" + line("", frame.named(MSRA) * FLIP * 1000))
        header = np.array([320, 240, 100, 50, 230, 200], "<i4").tobytes()
        put(folder / "000000_depth.bin", header + (depth * (depth < 1000)).astype("<f4").tobytes())


def hands17(root):
    names = [f"image_D{number + 1:08d}.png" for number in range(2)]
    for number, name in enumerate(names):
        for folder in ("training", "frame"):
            put(root / folder / "images" / name, shot(number, SR300).depth)
    rows = (line(name, 1000 * shot(n, SR300).named(HANDS17), "\t") for n, name in enumerate(names))
    put(root / "training/Training_Annotation.txt", "".join(rows))
    put(
        root / "frame/BoundingBox.txt",
        "".join(line(name, [250, 130, 180, 190], "    ") for name in names),
    )


def fpha(root):
    """Its colour is seen from 25.7, 1.22 and 3.902 mm away, and slightly turned."""
    sequences = [
        "Subject_2/open_juice_bottle/1",
        "Subject_1/pour_milk/2",
        "Subject_2/close_milk/4",
        "Subject_1/wave/1",
    ]
    colour_camera = Camera(
        1395.749023 / 4, 1395.749268 / 4, (935.732544 + 60) / 4, 540.681030 / 4, 480, 270
    )
    for number, sequence in enumerate(sequences[:2]):
        frame, pose = shot(number, SR300), np.eye(4)
        pose[:3, 3] = 1000 * frame.corners.mean(0)
        put(root / f"Video_files/{sequence}/depth/depth_0000.png", frame.depth)
        put(
            root / f"Video_files/{sequence}/color/color_0000.jpeg",
            shot(number, colour_camera).color.repeat(4, 0).repeat(4, 1),
        )
        put(
            root / f"Hand_pose_annotation_v1/{sequence}/skeleton.txt",
            line("0", 1000 * frame.named(HANDS17)),
        )
        put(root / f"Object_6D_pose_annotation_v1_1/{sequence}/object_pose.txt", line("0", pose.T))
    put(root / f"Hand_pose_annotation_v1/{sequences[3]}/skeleton.txt", "")
    split = "Training 2\n{1} 3\n{3} 4\nTest 2\n{0} 0\n{2} 1\n".format(*sequences)
    put(root / "data_split_action_recognition.txt", split)
    for name in ("juice_bottle", "milk"):
        model_file(root / f"Object_models/{name}_model/{name}_model.ply")


def vertices_of(frame):
    return frame.joints[np.arange(778) % 21] + np.random.default_rng(0).normal(0, 0.004, (778, 3))


def ho3d(root, suffix="png", with_test_labels=True):
    frames = [shot(number, SMALL) for number in range(2)]
    for part, sequence in (("train", "ABF10"), ("evaluation", "SM1")):
        put(root / f"{part}.txt", f"{sequence}/0000\n{sequence}/0001\n")
        for number, frame in enumerate(frames):
            folder, units = root / part / sequence, np.round(frame.depth / 0.12498664727900177)
            put(folder / f"rgb/{number:04d}.{suffix}", frame.color)
            put(
                folder / f"depth/{number:04d}.png",
                np.dstack([units % 256, units // 256, 0 * units]).astype("u1"),
            )
            meta = {
                "camMat": SMALL.matrix(),
                "objCorners3D": frame.corners * FLIP,
                "objName": "011_banana",
            }
            meta["handJoints3D"] = (
                frame.named(HO3D) if part == "train" else frame.joints[0]
            ) * FLIP
            if part == "evaluation":
                pixels = SMALL.project(frame.joints)
                meta["handBoundingBox"] = [*pixels.min(0) - 5, *pixels.max(0) + 5]
            if part == "train":
                meta |= {
                    "handPose": np.r_[0, 0, np.pi / 2, np.full(45, 0.1)],
                    "handBeta": np.full(10, 0.5),
                }
            put(folder / f"meta/{number:04d}.pkl", pickle.dumps(meta, protocol=2))
    if with_test_labels:
        put(
            root / "evaluation_xyz.json",
            json.dumps([(x.named(HO3D) * FLIP).tolist() for x in frames]),
        )
        put(
            root / "evaluation_verts.json",
            json.dumps([(vertices_of(x) * FLIP).tolist() for x in frames]),
        )


def freihand(root):
    frames = [shot(number, SMALL) for number in range(2)]
    for part, versions in (("training", 4), ("evaluation", 1)):
        put(root / f"{part}_K.json", json.dumps([SMALL.matrix().tolist()] * 2))
        put(root / f"{part}_xyz.json", json.dumps([x.joints.tolist() for x in frames]))
        for number in range(2 * versions):
            put(root / f"{part}/rgb/{number:08d}.jpg", frames[number % 2].color)
    put(root / "evaluation_verts.json", json.dumps([vertices_of(x).tolist() for x in frames]))
    put(
        root / "training_mano.json",
        json.dumps([[[0, 0, np.pi / 2, *[0.1] * 45, *[0.5] * 10, 9, 9, 9]]] * 2),
    )


def obman(root):
    frame, placing = shot(0, Camera(480, 480, 128, 128, 256, 256)), np.diag([0.5, 0.5, 0.5, 1])
    placing[:3, 3] = frame.corners.mean(0) * FLIP
    placing[:3, :3] *= FLIP
    meta = {
        "coords_3d": frame.joints * FLIP,
        "verts_3d": vertices_of(frame) * FLIP,
        "side": "right",
    }
    meta |= {
        "class_id": "02876657",
        "sample_id": "a1",
        "affine_transform": placing,
        "depth_min": 0.7,
        "depth_max": 0.5,
    }
    levels = np.round((frame.depth - 500.0) / 200 * 254 + 1) * (frame.depth < 700)
    for part in ("train", "test"):
        put(root / f"obman/{part}/rgb/00000007.jpg", frame.color)
        put(
            root / f"obman/{part}/depth/00000007.png",
            np.dstack([0 * levels, 0 * levels, levels]).astype("u1"),
        )
        put(root / f"obman/{part}/meta/00000007.pkl", pickle.dumps(meta))
    mesh = trimesh.creation.box(4 * HALF_SIZE).export(file_type="obj")
    put(root / "ShapeNetCore.v2/02876657/a1/models/model_normalized.obj", mesh)


def dexycb(root):
    """Only two sequences, of a left-handed subject, have frames. Each first one is labelled."""
    serials = [
        836212060125,
        839512060362,
        840412060917,
        841412060263,
        932122060857,
        932122060861,
        932122061900,
        932122062010,
    ]
    frame = shot(0, Camera(300, 300, 110, 115, 640, 480), left=True)
    meta = (
        "num_frames: {}\nycb_ids: [11, 10]\nycb_grasp_ind: 1\nmano_sides: [left]\nmano_calib: [x]\n"
    )
    placings = np.array([np.eye(4)[:3], np.c_[np.eye(3), frame.corners.mean(0)]])
    for subject, position in product(range(3, 11), range(100)):
        frames = 2 * (subject == 3 and position in (0, 4))
        path = root / f"20200709-subject-{subject:02d}/2020_{position:02d}/meta.yml"
        put(path, meta.format(frames) if frames else "num_frames: 0")
    for serial in serials:
        put(
            root / f"calibration/intrinsics/{serial}_640x480.yml",
            "color: {fx: 300, fy: 300, ppx: 110, ppy: 115}\nextrinsics: !!python/tuple [1, 0]\n",
        )
        for folder in (root / f"20200709-subject-03/2020_{x:02d}/{serial}" for x in (0, 4)):
            for number, joints in enumerate((frame.joints, np.full((21, 3), -1.0))):
                put(folder / f"color_{number:06d}.jpg", frame.color)
                put(folder / f"aligned_depth_to_color_{number:06d}.png", frame.depth)
                np.savez(
                    folder / f"labels_{number:06d}.npz",
                    joint_3d=joints[None],
                    pose_m=np.zeros((1, 51)),
                    pose_y=placings,
                )
    put(root / "calibration/mano_x/mano.yml", f"betas: {[0.0] * 10}\n")
    model_file(root / "models/011_banana/textured_simple.obj")


def own(root):
    labels = {}
    for number in range(2):
        frame = shot(number, SMALL)
        put(root / f"color/{number}.jpg", frame.color)
        put(root / f"depth/{number}.png", frame.depth)
        labels[number] = [
            {
                "side": "right",
                "joints": frame.joints.tolist(),
                "held_corners": frame.corners.tolist(),
            }
        ]
    put(root / "labels.json", json.dumps(labels))
    put(root / "camera.json", '{"fx": 300, "fy": 300, "cx": 110, "cy": 115}')


WRITERS = {
    x.__name__: x for x in (nyu, icvl, msra, hands17, fpha, ho3d, freihand, obman, dexycb, own)
}
WRITERS["fp-ho"] = fpha
