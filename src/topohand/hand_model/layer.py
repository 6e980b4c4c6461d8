"""The hand layer: pose and shape to a mesh and 21 joints, differentiable under torch.

The model has MANO's interface. Its 16 parts are the palm, then three bones each of the index,
middle, little and ring fingers and the thumb; a 17th, the forearm, pivots at the wrist. At rest
a right hand points along -x with its back towards +y and its thumb towards +z. A left hand is its
mirror image in x.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from importlib.resources import files

import numpy as np

from topohand.arrays import Array, Bool, Float, Int, constant, namespace
from topohand.geometry import orthonormal_basis, rotation_from_vector, unit
from topohand.geometry.skeleton import Skeleton

PARTS = 16
FINGER_PARTS = [[13, 14, 15], [1, 2, 3], [4, 5, 6], [10, 11, 12], [7, 8, 9]]
"""Thumb to little finger, base to tip."""
KINEMATIC_TREE = Skeleton(
    names=(
        "palm",
        *(
            f"{finger}_{bone}"
            for finger in ("index", "middle", "little", "ring", "thumb")
            for bone in (1, 2, 3)
        ),
    ),
    bones=tuple((0 if part % 3 == 1 else part - 1, part) for part in range(1, PARTS)),
)
OPEN_HAND = "the open hand"

# Indices below count the 16 pivots, then the five fingertips from thumb to little finger.
JOINT_ORDER = [0, *(i for tip, parts in enumerate(FINGER_PARTS) for i in (*parts, PARTS + tip))]
PART_ENDS = [4, 2, 3, 17, 5, 6, 18, 8, 9, 20, 11, 12, 19, 14, 15, 16]

# The rig's knuckles pivot near the finger webs; anatomical ones lie 13% nearer the wrist.
REACH_FROM_WRIST = np.array([[0.87 if joint in (5, 9, 13, 17) else 1.0] for joint in range(21)])


@dataclass(frozen=True)
class HandParameters:
    """One hand or a batch of them. A field left as None keeps its neutral value."""

    pose: Float[Array, "... 48"]
    """Each part's rotation from its parent as an axis-angle vector; the palm's comes first.

    It may have further axes in front, for several poses of each hand."""
    shape: Float[Array, "*batch 10"] | None = None
    translation: Float[Array, "*batch 3"] | None = None
    """Metres, added last."""
    scale: Float[Array, "*batch"] | None = None
    bone_lengths: Float[Array, "*batch 16"] | None = None
    """Stretches each part along its bone."""
    bone_girths: Float[Array, "*batch 16"] | None = None
    """Stretches each part across its bone."""
    forearm: Float[Array, "*batch 3"] | None = None
    """The forearm's rotation from the palm, axis-angle."""
    is_left: Bool[Array, "*batch"] | None = None

    def __getitem__(self, rows: Array) -> "HandParameters":
        return HandParameters(**{name: x[rows] for name, x in vars(self).items() if x is not None})


@dataclass(frozen=True)
class PosedHand:
    vertices: Float[Array, "*batch vertices 3"]
    joints: Float[Array, "*batch 21 3"]


@dataclass(frozen=True)
class HandModel:
    """A right hand at rest, in metres."""

    name: str
    """Tells this model from any other. Weights record the one that they were trained for."""
    template: Float[Array, "vertices 3"]
    faces: Int[Array, "faces 3"]
    """Counter-clockwise from outside on a right hand; reverse them for a left one."""
    skin_weights: Float[Array, "vertices 17"]
    shape_offsets: Float[Array, "10 vertices 3"]
    pivots: Float[Array, "16 3"]
    pivot_shape_offsets: Float[Array, "10 16 3"]
    pivot_axes: Float[Array, "16 3 3"]
    """Columns: the axes of flexion, of abduction and of the bone."""
    tip_vertices: Int[Array, "5"]
    on_hand: Bool[Array, "vertices"]
    """False on the forearm."""
    nails: Float[Array, "vertices"]
    """1 on a nail."""
    average_shape: Float[Array, "10"]
    pose_offsets: Float[Array, "135 vertices 3"] | None = None
    """Pose correctives, for each entry of R - I of the 15 finger bones."""
    pose_basis: Float[Array, "46 45"] | None = None
    """MANO's mean finger pose, then its components, in which benchmarks state their poses."""

    @property
    def is_mano(self) -> bool:
        return self.name != OPEN_HAND

    @classmethod
    def open_hand(cls) -> "HandModel":
        """The bundled model, cut from MakeHuman's body."""
        with (files("topohand") / "assets/open_hand.npz").open("rb") as file, np.load(file) as data:
            return cls(
                name=OPEN_HAND,
                template=data["v_template"] / 1000,
                faces=data["faces"].astype(np.int64),
                skin_weights=data["weights"],
                shape_offsets=np.moveaxis(data["shapedirs"], -1, 0).copy() / 1000,
                pivots=data["joints"] / 1000,
                pivot_shape_offsets=np.moveaxis(data["joint_shapedirs"], -1, 0).copy() / 1000,
                pivot_axes=data["rest_frames"],
                tip_vertices=data["tip_ids"].astype(np.int64),
                on_hand=data["hand_mask"],
                nails=data["nail_mask"],
                # The template itself runs large.
                average_shape=np.array([-0.7] + [0] * 9, np.float32),
            )

    def convert(self, function: Callable[[Array], Array]) -> "HandModel":
        """The same model with every array passed through `function`, e.g. `torch.as_tensor`."""
        arrays = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return replace(self, **{name: function(x) for name, x in arrays.items() if x is not None})

    def centred(self) -> "HandModel":
        """The same model with its wrist at the origin, whatever the shape."""
        wrist, drift = self.pivots[:1], self.pivot_shape_offsets[:, :1]
        return replace(
            self,
            template=self.template - wrist,
            shape_offsets=self.shape_offsets - drift,
            pivots=self.pivots - wrist,
            pivot_shape_offsets=self.pivot_shape_offsets - drift,
        )

    def joints_only(self) -> "HandModel":
        """A model with the same joints and no skin but the fingertips, for speed."""
        return self.with_vertices(self.thinned(len(self.template) + 1))

    def without_forearm(self) -> "HandModel":
        return self.with_vertices(self.on_hand)

    def thinned(self, stride: int) -> Bool[Array, "vertices"]:
        """The fingertips, and one in `stride` of the hand's vertices."""
        kept = self.on_hand & (self.on_hand.cumsum(0) % stride == 0)
        kept[self.tip_vertices] = True
        return kept

    def with_vertices(self, kept: Bool[Array, "vertices"]) -> "HandModel":
        """A model of these vertices, the fingertips among them, and of the faces between them."""
        renumbered = kept.cumsum(0) - 1
        return replace(
            self,
            template=self.template[kept],
            faces=renumbered[self.faces[kept[self.faces].all(1)]],
            skin_weights=self.skin_weights[kept],
            shape_offsets=self.shape_offsets[:, kept],
            tip_vertices=renumbered[self.tip_vertices],
            on_hand=self.on_hand[kept],
            nails=self.nails[kept],
            pose_offsets=None if self.pose_offsets is None else self.pose_offsets[:, kept],
        )

    def __call__(self, hand: HandParameters) -> PosedHand:
        xp = namespace(hand.pose)
        batch = hand.pose.shape[:-1]
        forearm = xp.zeros_like(hand.pose[..., :3]) if hand.forearm is None else hand.forearm
        turns = xp.concat([hand.pose, forearm], axis=-1).reshape(*batch, PARTS + 1, 3)
        mirror = constant([1, 1, 1], like=turns)
        if hand.is_left is not None:
            flipped = hand.is_left[..., None, None]
            mirror = xp.where(flipped, constant([-1, 1, 1], like=turns), mirror)
            turns = xp.where(flipped, -mirror * turns, turns)

        shape = xp.zeros_like(hand.pose[..., :10]) if hand.shape is None else hand.shape
        rest = _shaped(self.template, self.shape_offsets, shape)
        rest_pivots = _shaped(self.pivots, self.pivot_shape_offsets, shape)
        stretches = _stretches(hand, rest_pivots, rest[..., self.tip_vertices, :])
        rotations = rotation_from_vector(turns)
        linear, pivots = _chain(rotations, stretches, rest_pivots)
        if self.pose_offsets is not None:
            bends = rotations[..., 1:PARTS, :, :] - constant(np.eye(3), like=rotations)
            rest = _shaped(rest, self.pose_offsets, bends.reshape(*batch, 135))
        vertices = self._skin(rest, linear, rest_pivots, pivots)

        wrist = pivots[..., :1, :]
        rig = xp.concat([pivots, vertices[..., self.tip_vertices, :]], axis=-2)
        joints = wrist + (rig[..., JOINT_ORDER, :] - wrist) * constant(REACH_FROM_WRIST, wrist)

        factor = mirror if hand.scale is None else mirror * hand.scale[..., None, None]
        shift = 0 if hand.translation is None else hand.translation[..., None, :]
        return PosedHand(vertices * factor + shift, joints * factor + shift)

    def articulated(
        self,
        palm: Float[Array, "*batch 3 3"],
        fingers: Float[Array, "*batch 45"],
        shape: Float[Array, "*batch 10"],
    ) -> PosedHand:
        """A right hand with its wrist at the origin, from what HandGCNFormer-Mesh gives."""
        xp = namespace(palm)
        pose = xp.concat([xp.zeros_like(fingers[..., :3]), fingers], axis=-1)
        posed = self(HandParameters(pose, shape))
        wrist = posed.joints[..., :1, :]
        return PosedHand((posed.vertices - wrist) @ palm.mT, (posed.joints - wrist) @ palm.mT)

    def _skin(self, rest: Array, linear: Array, rest_pivots: Array, pivots: Array) -> Array:
        """Linear blend skinning, with vertices along the last axis, where it is fastest."""
        xp = namespace(rest)
        batch, with_forearm = linear.shape[:-3], [*range(PARTS), 0]
        shifts = (
            pivots[..., with_forearm, :, None] - linear @ rest_pivots[..., with_forearm, :, None]
        )
        affine = xp.concat([linear, shifts], axis=-1).reshape(*batch, PARTS + 1, 12)
        blended = (affine.mT @ self.skin_weights.mT).reshape(*batch, 3, 4, len(self.template))
        moved = (blended[..., axis, :] * rest[..., None, :, axis] for axis in range(3))
        return sum(moved, blended[..., 3, :]).mT


def bone_axes(bones: Float[np.ndarray, "16 3"], backs: Float[np.ndarray, "16 3"]) -> np.ndarray:
    """`HandModel.pivot_axes`, for parts that lie along `bones` and curl away from `backs`."""
    return orthonormal_basis(bones, backs)[..., ::-1] * [-1, 1, 1]


def bone_ends(joints: Float[np.ndarray, "21 3"]) -> tuple[np.ndarray, np.ndarray]:
    """Where each of the 16 parts of a posed hand pivots, and where it ends."""
    rig = (joints[0] + (joints - joints[0]) / REACH_FROM_WRIST)[np.argsort(JOINT_ORDER)]
    return rig[:PARTS], rig[PART_ENDS]


def _shaped(points: Array, offsets: Array, shape: Array) -> Array:
    moved = shape @ offsets.reshape(len(offsets), -1)
    return points + moved.reshape(*shape.shape[:-1], *offsets.shape[1:])


def _stretches(hand: HandParameters, pivots: Array, tips: Array) -> Array:
    """For each part, the matrix that scales it along and across its bone."""
    ends = namespace(pivots).concat([pivots, tips], axis=-2)[..., PART_ENDS, :]
    bones = unit(ends - pivots)
    along = bones[..., :, None] * bones[..., None, :]
    across = constant(np.eye(3), like=along) - along
    if hand.bone_lengths is not None:
        along = along * hand.bone_lengths[..., None, None]
    if hand.bone_girths is not None:
        across = across * hand.bone_girths[..., None, None]
    return along + across


def _chain(rotations: Array, stretches: Array, rest_pivots: Array) -> tuple[Array, Array]:
    """Forward kinematics, five fingers at a time: 17 linear maps and the 16 posed pivots."""
    xp = namespace(rotations)
    palm_rotation, wrist = rotations[..., :1, :, :], rest_pivots[..., :1, :]
    rotation, rest_parent = palm_rotation, wrist
    linears, pivots = [palm_rotation @ stretches[..., :1, :, :]], [wrist]
    for level in (slice(first, PARTS, 3) for first in (1, 2, 3)):
        bones = rest_pivots[..., level, :] - rest_parent
        pivots.append(pivots[-1] + (linears[-1] @ bones[..., None])[..., 0])
        rotation, rest_parent = rotation @ rotations[..., level, :, :], rest_pivots[..., level, :]
        linears.append(rotation @ stretches[..., level, :, :])
    pivots[0] = xp.broadcast_to(wrist, (*rotations.shape[:-3], 1, 3))
    forearm = palm_rotation @ rotations[..., PARTS:, :, :]
    by_finger = [0, *(1 + 5 * level + finger for finger in range(5) for level in range(3))]
    linear = xp.concat([*linears, forearm], axis=-3)[..., [*by_finger, PARTS], :, :]
    return linear, xp.concat(pivots, axis=-2)[..., by_finger, :]
