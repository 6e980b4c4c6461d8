"""The benchmarks' metrics, as their own scripts define them. Errors are in millimetres."""

from typing import Any

import numpy as np

from topohand.arrays import Bool, Float
from topohand.datasets.records import Poses
from topohand.geometry import length
from topohand.geometry.box import CORNER_ORDERS
from topohand.geometry.skeleton import HAND, MIDDLE_KNUCKLE, WRIST, Skeleton

Metrics = dict[str, Any]
Points = Float[np.ndarray, "frames points 3"]

SUCCESS_MM = np.arange(81)
PCK_MM = np.linspace(0, 50, 100)
PCP_PIXELS = np.arange(51)
_F_SCORE_MM = (5, 15)


def compare(
    predicted: Poses,
    truth: Poses,
    skeleton: Skeleton,
    is_seen: Bool[np.ndarray, "frames"] | None = None,
    cameras: Float[np.ndarray, "frames 3 3"] | None = None,
) -> Metrics:
    """Every metric that these predictions and labels allow. Unlabelled points are left out."""
    errors = _errors(predicted.joints, truth.joints)
    labelled, whole = np.isfinite(errors).any(1), np.isfinite(errors).all(1)
    metrics = _joint_metrics(errors[labelled], skeleton) if labelled.any() else {}
    if is_seen is not None:
        groups = {
            "seen_error_mm": errors[labelled & is_seen],
            "unseen_error_mm": errors[labelled & ~is_seen],
        }
        metrics |= {name: _mean(group) for name, group in groups.items() if group.size}
    if whole.any():
        metrics |= _aligned_metrics(predicted.joints[whole], truth.joints[whole], skeleton)
        if predicted.mesh_joints is not None:
            relative = _from_root(predicted.mesh_joints[whole], truth.joints[whole], skeleton)
            metrics["mesh_joint_relative_error_mm"] = _mean(relative)
        mesh, true_mesh = predicted.vertices, truth.vertices
        if mesh is not None and mesh.any() and true_mesh is not None:
            points = mesh, true_mesh, predicted.joints, truth.joints
            metrics |= _mesh_metrics(*(x[whole] for x in points))
    if predicted.corners is not None and truth.corners is not None:
        metrics |= _object_metrics(predicted.corners, truth.corners, cameras)
    return metrics


def procrustes(moving: Points, fixed: Points, carried: Any = None, may_mirror: bool = True) -> Any:
    """`moving`, or the points `carried` with it, turned, scaled and moved onto `fixed`.

    The benchmarks' scripts allow a reflection.
    """
    start, end = moving.mean(1, keepdims=True), fixed.mean(1, keepdims=True)
    u, gains, vt = np.linalg.svd((moving - start).mT @ (fixed - end))
    if not may_mirror:
        signs = np.sign(np.linalg.det(u @ vt))
        gains[:, 2], vt[:, 2] = signs * gains[:, 2], signs[:, None] * vt[:, 2]
    scale = gains.sum(1) / (np.square(moving - start).sum((1, 2)) + 1e-20)
    points = moving if carried is None else carried
    return (points - start) @ (u @ vt * scale[:, None, None]) + end


def f_scores(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """At 5 and 15 mm, over all frames."""
    limits, scores = np.square(np.array(_F_SCORE_MM)[:, None] / 1000), []
    for these, those in zip(predicted, truth, strict=True):
        # One small matrix product gives every squared distance, and beats a tree at this size.
        a, b = these - those[0], those - those[0]
        a = np.c_[a, (a * a).sum(1), np.ones(len(a))]
        b = np.c_[-2 * b, np.ones(len(b)), (b * b).sum(1)]
        squares = a.astype(np.float32) @ b.astype(np.float32).T
        precision, recall = ((squares.min(axis) < limits).mean(1) for axis in (1, 0))
        scores.append(2 * precision * recall / np.maximum(precision + recall, 1e-20))
    return np.mean(scores, axis=0)


def _joint_metrics(errors: np.ndarray, skeleton: Skeleton) -> Metrics:
    by_joint = zip(skeleton.names, errors.T, strict=True)
    success = _shares(np.nanmax(errors, axis=1), SUCCESS_MM)
    return {
        "frames": len(errors),
        "mean_error_mm": _mean(errors),
        "joint_error_mm": {name: _mean(x) for name, x in by_joint if np.isfinite(x).any()},
        "success_rate": dict(zip(SUCCESS_MM.tolist(), success.tolist(), strict=True)),
        "pck": _shares(errors, PCK_MM).tolist(),
        "auc": _area(errors, PCK_MM),
        "auc_range_mm": [0, 50],
    }


def _aligned_metrics(joints: Points, truth: Points, skeleton: Skeleton) -> Metrics:
    aligned = {"procrustes": _errors(procrustes(joints, truth), truth)}
    if skeleton is HAND:
        palm, true_palm = (length(x[:, MIDDLE_KNUCKLE] - x[:, WRIST]) for x in (joints, truth))
        scaled = joints * (true_palm / palm)[:, None, None]
        aligned["scale_translation"] = _from_root(scaled, truth, skeleton)
    aligned["relative"] = _from_root(joints, truth, skeleton)
    by_joint = dict(zip(skeleton.names, aligned["relative"].mean(0).tolist(), strict=True))
    del by_joint[skeleton.names[skeleton.axis[0]]]
    metrics: Metrics = {"joint_relative_error_mm": by_joint}
    for name, errors in aligned.items():
        metrics |= {f"{name}_error_mm": _mean(errors), f"{name}_auc": _area(errors, PCK_MM)}
    return metrics


def _mesh_metrics(vertices: Any, truth: Any, joints: Points, true_joints: Points) -> Metrics:
    """A mesh of other vertices is aligned by its joints, and gets only F-scores."""
    alike = vertices.shape == truth.shape
    aligned = procrustes(vertices, truth) if alike else procrustes(joints, true_joints, vertices)
    metrics: Metrics = {}
    for prefix, mesh in (("", vertices), ("procrustes_", aligned)):
        if alike:
            errors = _errors(mesh, truth)
            metrics |= {
                f"{prefix}vertex_error_mm": _mean(errors),
                f"{prefix}vertex_auc": _area(errors, PCK_MM),
            }
        metrics |= {
            f"{prefix}f_at_{mm}": float(x)
            for mm, x in zip(_F_SCORE_MM, f_scores(mesh, truth), strict=True)
        }
    return metrics


def _object_metrics(corners: Points, truth: Points, cameras: np.ndarray | None) -> Metrics:
    any_order = np.min(
        [_errors(corners, truth[:, order]).mean(1) for order in CORNER_ORDERS], axis=0
    )
    metrics: Metrics = {
        "corner_error_mm": _mean(_errors(corners, truth)),
        "corner_error_in_any_order_mm": _mean(any_order),
    }
    if cameras is not None:
        pixels, true_pixels = (
            x[..., :2] / x[..., 2:] for x in (corners @ cameras.mT, truth @ cameras.mT)
        )
        misses = length(pixels - true_pixels).mean(1)
        metrics |= {
            "pcp": _shares(misses, PCP_PIXELS).tolist(),
            "pcp_auc": _area(misses, PCP_PIXELS),
        }
        metrics["pcp_range_pixels"] = [0, 50]
    return metrics


def _errors(points: Any, truth: Any) -> np.ndarray:
    return 1000 * np.linalg.norm(points - truth, axis=-1)


def _from_root(joints: Points, truth: Points, skeleton: Skeleton) -> np.ndarray:
    root = [skeleton.axis[0]]
    return _errors(joints - joints[:, root], truth - truth[:, root])


def _mean(errors: np.ndarray) -> float:
    return float(np.nanmean(errors))


def _shares(errors: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    known = np.sort(errors[np.isfinite(errors)])
    return np.searchsorted(known, thresholds, side="right") / len(known)


def _area(errors: np.ndarray, thresholds: np.ndarray) -> float:
    return float(np.trapezoid(_shares(errors, thresholds), thresholds) / thresholds[-1])
