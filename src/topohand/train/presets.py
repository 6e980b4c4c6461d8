"""The recipes that `topohand train` offers, each with a line of help."""

from dataclasses import replace

from topohand.crop import CropRule
from topohand.nn.handgcnformer import HandGCNFormerConfig
from topohand.nn.handgcnformer_mesh import HandGCNFormerMeshConfig
from topohand.synth.stage import SceneMix
from topohand.train.color_recipes import ColorDetectorRecipe, MeshRecipe
from topohand.train.optimisation import Optimisation
from topohand.train.recipes import DetectorRecipe, EstimatorRecipe, Recipe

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
    crop=CropRule(size=112, cube=0.22),
    backbone="mobilenetv4_conv_small.e2400_r224_in1k",
    width=96,
    heads=3,
    feed_forward=192,
    encoder_layers=2,
    decoder_layers=2,
    norm_first=True,
    finer_tokens=True,
    frozen_stages=2,
    vote=True,
    confidence=True,
)
_PAPER_OPTIMISATION = Optimisation("adamw", 1e-4, 1e-2, schedule="paper", warm_up_steps=0)
_BEFORE_PHOTOS = SceneMix(rooms=False, bodies=0.25, tables=0.25, empty=0.04, second_hands=0.06)

PRESETS: dict[str, tuple[str, Recipe]] = {
    "depth-compact": (
        "The small HandGCNFormer that ships.",
        EstimatorRecipe(
            model=COMPACT,
            pose_loss="distance",
            scenes=SceneMix(empty=0.025, second_hands=0.1),
            steps=13_500,
            batch_size=128,
        ),
    ),
    "depth-detector": (
        "The detector that ships.",
        DetectorRecipe(scenes=SceneMix(empty=0.1, second_hands=0.3), steps=5_700, batch_size=64),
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
            photo_share=0.32,
            optimisation=Optimisation(learning_rate=2e-3),
            scenes=_BEFORE_PHOTOS,
            steps=12_000,
            batch_size=128,
        ),
    ),
    "color-detector": (
        "The colour detector that ships.",
        ColorDetectorRecipe(
            photo_share=0.45,
            optimisation=Optimisation(learning_rate=2e-3),
            scenes=replace(
                _BEFORE_PHOTOS, empty=0.15, second_hands=0.35, nearest=0.4, farthest=2.0
            ),
            steps=4_000,
            batch_size=96,
        ),
    ),
    "mesh-paper": (
        "HandGCNFormer-Mesh as published, for as many steps as 40 epochs of HO-3D.",
        MeshRecipe(
            optimisation=_PAPER_OPTIMISATION,
            scenes=replace(_BEFORE_PHOTOS, empty=0.0),
            steps=41_000,
            batch_size=64,
        ),
    ),
}
RECIPE_TYPES = {recipe.role: type(recipe) for _, recipe in PRESETS.values()}
