"""Training scenes, drawn at random (domain randomisation) and rendered on the training device."""

from topohand.synth.dice import Dice
from topohand.synth.samples import render_crops
from topohand.synth.scenes import SceneSampler
from topohand.synth.stage import SceneMix

__all__ = ["Dice", "SceneMix", "SceneSampler", "render_crops"]
