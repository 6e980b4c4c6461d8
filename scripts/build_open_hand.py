"""Rebuild the open hand from MakeHuman's body, by way of the `anny` package, version 0.6.2.

The right arms of many adults are cut off, moved to their palm frames and posed with flat fingers.
Their mean is the template, and their principal components are the shapes. Lengths are millimetres.
"""

from dataclasses import dataclass
from pathlib import Path

import anny
import numpy as np
import torch
import tyro
from anny.shape_distribution import SimpleShapeDistribution
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from topohand.geometry import cross, orthonormal_basis, rotation_from_vector, rotvec_between, unit
from topohand.hand_model.layer import (
    FINGER_PARTS,
    KINEMATIC_TREE,
    PART_ENDS,
    PARTS,
    HandModel,
    bone_axes,
)

CUT = [*range(3430, 3447), 3799, 3862, 3876]
"""MakeHuman's vertices in a loop round the right forearm, about 17 cm from the wrist."""
TIPS = [2680, 1927, 2119, 2314, 2503]
"""And those at the fingertips, from the thumb to the little finger."""
BONES = ["wrist.R", *(f"finger{n}-{bone}.R" for n in (2, 3, 5, 4, 1) for bone in (1, 2, 3))]
SLIDER_SPREADS = {
    "r-hand-fingers-length-incr": 0.35,
    "r-hand-fingers-diameter-incr": 0.35,
    "r-hand-fingers-distance-incr": 0.3,
    "r-hand-scale-incr": 0.2,
    "measure-wrist-circ-incr": 0.3,
    "r-lowerarm-fat-incr": 0.3,
    "r-lowerarm-muscle-incr": 0.3,
}
WRIST_CREASE = 6.0
"""Millimetres behind the wrist, where the hand ends and the forearm begins."""
INDEX, MIDDLE, LITTLE = (FINGER_PARTS[finger][0] for finger in (1, 2, 4))


@dataclass(frozen=True)
class BuildOpenHand:
    """Rebuild the open hand from the anny package."""

    out: Path = Path("open_hand.npz")
    people: int = 3000
    seed: int = 0


def arm_quads(quads: np.ndarray) -> np.ndarray:
    """Which of the body's quads lie on the hand's side of the cut."""
    edges = np.stack([quads, np.roll(quads, 1, axis=1)], axis=-1).reshape(-1, 2)
    edges = edges[~np.isin(edges, CUT).any(1)]
    graph = coo_array((np.ones(len(edges)), edges.T), shape=(quads.max() + 1,) * 2)
    pieces = connected_components(graph, directed=False)[1]
    return (pieces[quads] == pieces[TIPS[0]]).any(1)


def capped(quads: np.ndarray, centre: int) -> np.ndarray:
    """Triangles, with a fan from the vertex `centre` across the open end."""
    edges = {(quad[i - 1], quad[i]) for quad in quads.tolist() for i in range(4)}
    cap = [(end, start, centre) for start, end in sorted(edges) if (end, start) not in edges]
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]], cap])


def sample_arms(
    body: anny.Anny, vertices: np.ndarray, people: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their vertices and the heads of their 16 bones."""
    adults = torch.distributions.Uniform(*torch.tensor([18.0, 75.0], dtype=body.dtype))
    _, phenotypes = SimpleShapeDistribution(body, adults).sample(people)
    sliders = {
        name: (spread * torch.randn(people, dtype=body.dtype)).clamp(-1, 1)
        for name, spread in SLIDER_SPREADS.items()
    }
    # Anny's public call would shape all 19,158 vertices of every person.
    _, *inputs = body.get_tensor_inputs(None, phenotypes, sliders, None)
    amounts = body._get_phenotype_blendshape_coefficients(*inputs)
    bones = [body.bone_labels.index(name) for name in BONES]
    skin, heads = (
        1000 * (template[rows] + torch.tensordot(amounts, shapes[:, rows], 1)).numpy()
        for template, shapes, rows in (
            (body.template_vertices, body.blendshapes, vertices),
            (body.template_bone_heads, body.bone_heads_blendshapes, bones),
        )
    )
    return skin, heads


def skin_weights(body: anny.Anny, vertices: np.ndarray) -> np.ndarray:
    """The 16 parts, then the forearm. The metacarpals count as the palm."""
    parts = [
        BONES.index(name) if name in BONES else 0 if name.startswith("metacarpal") else PARTS
        for name in body.bone_labels
    ]
    return body.dense_vertex_bone_weights[vertices].numpy() @ np.eye(PARTS + 1)[parts]


def in_palm_frames(skin: np.ndarray, heads: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    wrist = heads[:, :1]
    towards_thumb = heads[:, INDEX] - heads[:, LITTLE]
    x, z, down = orthonormal_basis(heads[:, 0] - heads[:, MIDDLE], towards_thumb).transpose(2, 0, 1)
    rotation = np.stack([x, -down, z], axis=-1)
    return (skin - wrist) @ rotation, (heads - wrist) @ rotation


def in_one_pose(
    skin: np.ndarray, heads: np.ndarray, weights: np.ndarray, tips: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Turn each finger straight into the palm's plane, and each thumb to the mean thumb."""
    bones = np.concatenate([heads, skin[:, tips]], axis=1)[:, PART_ENDS] - heads
    wanted = unit(bones).mean(0)
    for parts in FINGER_PARTS[1:]:
        wanted[parts] = wanted[parts[0]] * [1, 0, 1]
    rotations = rotation_from_vector(rotvec_between(bones, wanted))
    rotations[:, 0] = np.eye(3)
    moved, posed = heads.copy(), skin.copy()
    for parent, part in KINEMATIC_TREE.bones:
        reach = rotations[:, parent] @ (heads[:, part] - heads[:, parent])[..., None]
        moved[:, part] = moved[:, parent] + reach[..., 0]
        carried = (skin - heads[:, part, None]) @ rotations[:, part].mT + moved[:, part, None]
        posed += weights[:, part, None] * (carried - skin)
    return posed, moved


def bone_frames(heads: np.ndarray, tips: np.ndarray, nails: np.ndarray) -> np.ndarray:
    """Fingers curl away from the back of the hand, and the thumb away from its nail."""
    bones = np.concatenate([heads, tips])[PART_ENDS] - heads
    backs = np.tile([0.0, 1.0, 0.0], (PARTS, 1))
    end = FINGER_PARTS[0][-1]
    backs[FINGER_PARTS[0]] = orthonormal_basis(bones[end], nails - heads[end])[:, 1]
    return bone_axes(bones, backs)


def distance_to_skin(triangles: np.ndarray, origin: np.ndarray, ray: np.ndarray) -> float:
    a, b, c = (triangles - origin).transpose(1, 0, 2)
    sides = np.stack([cross(a, b), cross(b, c), cross(c, a)]) @ ray
    normals = cross(b - a, c - a)[(sides > 0).all(0)]
    return float(((normals * a[(sides > 0).all(0)]).sum(1) / (normals @ ray)).min())


def principal_shapes(offsets: np.ndarray, areas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's ten coefficients, of unit variance, and the share that each explains."""
    weighted = (offsets[:, areas > 0] * np.sqrt(areas[areas > 0, None])).reshape(len(offsets), -1)
    variances, directions = np.linalg.eigh(weighted @ weighted.T)
    coefficients = directions[:, :-11:-1] * np.sqrt(len(offsets))
    # A component's sign is arbitrary, and trained weights rely on those of the bundled model.
    along_bundled = np.tensordot(offsets, HandModel.open_hand().shape_offsets, ((1, 2), (1, 2)))
    coefficients *= np.sign((coefficients * along_bundled).sum(0))
    return coefficients, variances[:-11:-1] / variances.sum()


def nail_mask(uv: np.ndarray, faces: np.ndarray, faces_uv: np.ndarray) -> np.ndarray:
    with Image.open(
        Path(anny.__file__).parent / "data/mpfb2/textures/mpfb_fingernails.jpg"
    ) as file:
        texture = np.asarray(file.convert("L"))[::-1] / 255
    column, row = (uv * (np.array(texture.shape[::-1]) - 1)).round().astype(int).T
    mask = np.zeros(faces.max() + 1)
    np.maximum.at(mask, faces, texture[row, column][faces_uv])
    return mask


def main(options: BuildOpenHand) -> None:
    torch.manual_seed(options.seed)
    body = anny.Anny(
        rig="makehuman",
        topology="makehuman",
        local_changes="all",
        phenotypes="all",
        skinning_method="lbs",
        phenotype_blendshapes="original",
    )
    on_arm = arm_quads(np.asarray(body.faces))
    vertices, quads = np.unique(np.asarray(body.faces)[on_arm], return_inverse=True)
    corners, quads_uv = np.unique(body.face_texture_coordinate_indices[on_arm], return_inverse=True)
    faces, uv = capped(quads, len(vertices)), body.texture_coordinates[corners].numpy()
    rim, tips = np.searchsorted(vertices, CUT), np.searchsorted(vertices, TIPS)
    nails = np.append(nail_mask(uv, quads, quads_uv), 0)

    weights = skin_weights(body, vertices)
    skin, heads = in_one_pose(
        *in_palm_frames(*sample_arms(body, vertices, options.people)), weights, tips
    )
    skin = np.concatenate([skin, skin[:, rim].mean(1, keepdims=True)], axis=1)
    weights = np.concatenate([weights, np.eye(PARTS + 1)[-1:]])
    template, joints = skin.mean(0), heads.mean(0)
    on_hand = template[:, 0] < WRIST_CREASE

    a, b, c = template[faces.T]
    areas = np.bincount(faces.ravel(), np.linalg.norm(cross(b - a, c - a), axis=1).repeat(3))
    coefficients, explained = principal_shapes(skin - template, areas * on_hand)
    shapes, joint_shapes = (
        np.tensordot(x - x.mean(0), coefficients, (0, 0)) / options.people for x in (skin, heads)
    )

    thumbnail = np.average(template, axis=0, weights=nails * weights[:, FINGER_PARTS[0][-1]])
    frames = bone_frames(joints, template[tips], thumbnail)
    # MakeHuman's finger joints lie near the back of the finger.
    for part in np.ravel(FINGER_PARTS[1:]):
        back = frames[part, :, 1]
        above, below = (distance_to_skin(template[faces], joints[part], x) for x in (back, -back))
        joints[part] += back * (above - below) / 2

    floats = {
        "v_template": template,
        "weights": weights,
        "joints": joints,
        "shapedirs": shapes,
        "joint_shapedirs": joint_shapes,
        "rest_frames": frames,
        "nail_mask": nails,
        "explained_variance": explained,
    }
    np.savez_compressed(
        options.out,
        **{name: values.astype(np.float32) for name, values in floats.items()},
        faces=faces.astype(np.int32),
        tip_ids=tips.astype(np.int32),
        hand_mask=on_hand,
    )
    print(f"Wrote {len(template)} vertices and {len(faces)} faces to {options.out}")


if __name__ == "__main__":
    main(tyro.cli(BuildOpenHand))
