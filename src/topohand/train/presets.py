"""The recipes that `topohand train` offers, each with a line of help."""

from topohand.crop import CropRule
from topohand.nn.handgcnformer import HandGCNFormerConfig
from topohand.synth.stage import SceneMix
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
            optimisation=Optimisation("adamw", 1e-4, 1e-2, schedule="paper", warm_up_steps=0),
            scenes=SceneMix(empty=0.0),
            steps=598_000,
            batch_size=64,
        ),
    ),
}
