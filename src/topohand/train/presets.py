"""The recipes that `topohand train` offers, each with a line of help."""

from dataclasses import replace

from topohand.images.crop import CropRule
from topohand.nn.color_detector import ColorDetectorConfig
from topohand.nn.handgcnformer import HandGCNFormerConfig
from topohand.nn.handgcnformer_mesh import HandGCNFormerMeshConfig
from topohand.nn.hot_net import HOTNetConfig
from topohand.nn.landmark_trunk import LANDMARK_TRUNK
from topohand.runtime.card import OBJECT_ESTIMATOR
from topohand.runtime.networks import SHIPPED
from topohand.synth.stage import SceneMix
from topohand.train.data.augmentation import Augmentation
from topohand.train.optimisation import HOT_NET_EPOCHS, Optimisation
from topohand.train.plan import Inputs
from topohand.train.recipes.base import Recipe
from topohand.train.recipes.color import ColorDetectorRecipe, MeshRecipe
from topohand.train.recipes.depth import DetectorRecipe, EstimatorRecipe
from topohand.train.recipes.hot_net import HOTNetRecipe

COMPACT = HandGCNFormerConfig(
    crop=CropRule(size=96, cube=0.27),
    backbone="small",
    width=96,
    heads=3,
    feed_forward=192,
    encoder_layers=2,
    decoder_layers=3,
    norm_first=True,
    slopes=True,
    vote=True,
    confidence=True,
)
COMPACT_MESH = HandGCNFormerMeshConfig(
    crop=CropRule(size=160, cube=0.22),
    backbone=LANDMARK_TRUNK,
    width=96,
    heads=3,
    feed_forward=192,
    encoder_layers=2,
    decoder_layers=2,
    norm_first=True,
    finer_tokens=True,
    frozen_stages=4,
    vote=True,
    confidence=True,
    length_head=True,
)
_PAPER_OPTIMISATION = Optimisation(
    "adamw", 1e-4, 1e-2, "paper", warm_up_steps=0, largest_gradient=None
)
_BEFORE_PHOTOS = SceneMix(rooms=False, bodies=0.25, tables=0.25, empty=0.04, second_hands=0.06)
_EVERYDAY = replace(
    _BEFORE_PHOTOS,
    second_hands=0.2,
    touching=0.7,
    head_views=0.2,
    pinches=0.18,
    fists=0.1,
    recorded_poses=0.15,
    backs=0.55,
    grasps=0.22,
    held_things=0.8,
    things_behind=0.05,
    household=0.45,
    standing=0.6,
    lookalikes=0.15,
)
"""What the photos lack."""
_GRASPING = replace(
    _BEFORE_PHOTOS, empty=0.0, grasps=0.92, held_things=0.97, things_near=0.5, bodies=0.1
)
_COMPACT_HOT_NET = HOTNetRecipe(
    model=HOTNetConfig(
        crop=CropRule(size=112, cube=0.3),
        whole_frame=False,
        backbone=ColorDetectorConfig.backbone,
        width=96,
        heads=3,
        feed_forward=192,
        encoder_layers=1,
        decoder_layers=2,
        frozen_stages=3,
        vote=True,
        confidence=True,
    ),
    first_stage=0.0,
    corner_weight=5.0,
    weights=(1.5, 1.0, 0.3, 0.1, 0.1),
    optimisation=Optimisation(learning_rate=2e-3, warm_up_steps=40),
    scenes=_GRASPING,
    steps=1_500,
    batch_size=128,
)
FINE_TUNING = "hot-net"
_LIKE_A_DETECTOR = Augmentation(roll=0.6, scale=0.15, shift=0.02)

PRESETS: dict[str, tuple[str, Recipe]] = {
    "depth-compact": (
        "The small HandGCNFormer that ships.",
        EstimatorRecipe(
            model=COMPACT,
            pose_loss="distance",
            scenes=SceneMix(empty=0.025, second_hands=0.1),
            steps=15_900,
            batch_size=128,
            echoes=2,
        ),
    ),
    "depth-detector": (
        "The detector that ships.",
        DetectorRecipe(scenes=SceneMix(empty=0.1, second_hands=0.3), steps=6_600, batch_size=64),
    ),
    "depth-paper": (
        "HandGCNFormer as published, for as many steps as 40 epochs of HANDS 2017.",
        EstimatorRecipe(
            optimisation=_PAPER_OPTIMISATION,
            scenes=SceneMix(empty=0.0),
            steps=598_000,
            batch_size=64,
        ),
    ),
    "mesh-compact": (
        "The small HandGCNFormer-Mesh that ships, for colour.",
        MeshRecipe(
            model=COMPACT_MESH,
            mesh_weight=0.15,
            vertex_stride=12,
            photo_share=0.5,
            optimisation=Optimisation(learning_rate=2e-3, backbone_rate=0.15),
            scenes=_EVERYDAY,
            steps=8_900,
            batch_size=64,
            echoes=1,
        ),
    ),
    "color-detector": (
        "The colour detector that ships.",
        ColorDetectorRecipe(
            photo_share=0.55,
            optimisation=Optimisation(learning_rate=2e-3),
            scenes=replace(
                _EVERYDAY, empty=0.15, second_hands=0.4, lookalikes=0.3, nearest=0.35, farthest=2.0
            ),
            steps=7_000,
            batch_size=64,
            echoes=2,
        ),
    ),
    "mesh-paper": (
        "HandGCNFormer-Mesh as published, for as many steps as 40 epochs of HO-3D.",
        MeshRecipe(
            faults_on_data=False,
            optimisation=_PAPER_OPTIMISATION,
            scenes=replace(_BEFORE_PHOTOS, empty=0.0),
            steps=41_000,
            batch_size=64,
        ),
    ),
    "object-compact": (
        "The small HOT-Net that ships, for any held object.",
        replace(_COMPACT_HOT_NET, steps=10_800, batch_size=64, echoes=3),
    ),
    FINE_TUNING: (
        "Fine-tunes the shipped HOT-Net for your own --objects.",
        replace(_COMPACT_HOT_NET, optimisation=Optimisation(learning_rate=1e-3)),
    ),
    "hot-net-paper": (
        "HOT-Net as published, for as many steps as 2,000 epochs of FP-HO.",
        HOTNetRecipe(
            optimisation=replace(
                _PAPER_OPTIMISATION, learning_rate=1e-3, weight_decay=0.0, schedule="hot-net"
            ),
            faults_on_data=False,
            scenes=replace(_GRASPING, grasps=1.0, nearest=0.4, farthest=0.8, field=0.2),
            steps=86_000,
            batch_size=256,
        ),
    ),
}
RECIPE_TYPES = {recipe.architecture: type(recipe) for _, recipe in PRESETS.values()}


def inputs_for(preset: str) -> Inputs:
    """The paper presets augment a dataset as their papers do; the rest imitate the detector."""
    if preset.endswith("-paper"):
        return Inputs(epochs=float(HOT_NET_EPOCHS) if preset.startswith("hot-net") else 40.0)
    start = SHIPPED / f"{OBJECT_ESTIMATOR}.onnx" if preset == FINE_TUNING else None
    return Inputs(start, render_share=0.5, augmentation=_LIKE_A_DETECTOR)
