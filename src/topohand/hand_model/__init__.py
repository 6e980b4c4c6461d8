"""The hand layer, and the fit of its mesh to joints."""

from topohand.hand_model.layer import HandModel, HandParameters

__all__ = ["HandModel", "HandParameters"]
