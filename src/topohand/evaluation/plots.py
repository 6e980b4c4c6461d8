"""The papers' plots of a benchmark's metrics, and images of its worst frames."""

from pathlib import Path

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from topohand import draw
from topohand.datasets.records import Poses, Sample, Split
from topohand.evaluation import metrics
from topohand.geometry.skeleton import Skeleton
from topohand.images.depth import DepthImage
from topohand.io.atomic import atomic_write
from topohand.io.images import write_image

_CURVES = {
    "success_rate": (
        metrics.SUCCESS_MM,
        "Largest joint error allowed (mm)",
        "Frames within it (%)",
    ),
    "pck": (metrics.PCK_MM, "Error allowed (mm)", "Joints within it (%)"),
    "pcp": (metrics.PCP_PIXELS, "Mean corner error allowed (pixels)", "Frames within it (%)"),
}
_WORST_FRAMES, _TILE = 12, 256
_TRUE_COLOUR, _PREDICTED_COLOUR = (74, 214, 109), (255, 92, 82)


def plot_metrics(folder: Path, reports: list[metrics.Metrics]) -> None:
    """Per-joint bars and each curve, with all the methods together."""
    methods = {Path(x["method"]).name.partition(".txt")[0]: x for x in reports}
    methods = methods if len(methods) == len(reports) else {x["method"]: x for x in reports}
    for key, (thresholds, across, up) in _CURVES.items():
        axes = Figure((6, 4.5), layout="constrained").subplots()
        for method, report in methods.items():
            if shares := report.get(key):
                values = list(shares.values()) if isinstance(shares, dict) else shares
                axes.plot(thresholds, 100 * np.array(values), label=_label(method, report))
        if axes.lines:
            axes.set(xlabel=across, ylabel=up, xlim=(0, thresholds[-1]), ylim=(0, 100))
            axes.grid(alpha=0.3)
            axes.legend(loc="lower right")
            _save(axes, folder / f"{key.replace('_', '-')}.png")

    axes, width = Figure((10, 4.5), layout="constrained").subplots(), 0.8 / len(methods)
    # A method that was given the wrist has no error for it.
    joints = max((list(x.get("joint_error_mm", ())) for x in reports), key=len)
    for number, (method, report) in enumerate(methods.items()):
        if known := report.get("joint_error_mm"):
            errors = {x: known.get(x, 0) for x in joints} | {"mean": report["mean_error_mm"]}
            places = np.arange(len(errors))
            axes.bar(
                places - 0.4 + (number + 0.5) * width,
                list(errors.values()),
                width,
                label=_label(method, report),
            )
            axes.set_xticks(places, errors.keys(), rotation=45, ha="right")
    if axes.patches:
        axes.set(ylabel="Mean error (mm)")
        axes.margins(y=0.2)
        axes.legend(ncols=4)
        _save(axes, folder / "joint-errors.png")


def plot_maps(path: Path, maps: dict[str, np.ndarray], skeleton: Skeleton) -> None:
    """Joint-by-joint matrices side by side."""
    figure, places = Figure((5.5 * len(maps), 5), layout="constrained"), range(len(skeleton.names))
    for axes, (title, matrix) in zip(
        figure.subplots(1, len(maps), squeeze=False)[0], maps.items(), strict=True
    ):
        figure.colorbar(axes.imshow(matrix, vmin=0), shrink=0.7)
        axes.set_title(title)
        axes.set_xticks(places, skeleton.names, rotation=90, size=7)
        axes.set_yticks(places, skeleton.names, size=7)
    _save(axes, path)


def draw_worst_frames(
    path: Path, split: Split, predicted: Poses, truth: Poses, skeleton: Skeleton
) -> None:
    """The truth is green and the prediction red."""
    errors = 1000 * np.linalg.norm(predicted.joints - truth.joints, axis=2).mean(1)
    worst = [
        row for row in np.argsort(-errors)[:_WORST_FRAMES].tolist() if np.isfinite(errors[row])
    ]
    tiles = [
        _tile(
            split.sample(row),
            truth.joints[row],
            predicted.joints[row],
            skeleton,
            f"frame {row}: {errors[row]:.1f} mm",
        )
        for row in worst
    ]
    if tiles:
        write_image(path, draw.contact_sheet(tiles, 4))


def _tile(
    sample: Sample, truth: np.ndarray, predicted: np.ndarray, skeleton: Skeleton, caption: str
) -> np.ndarray:
    image = sample.image(color=sample.color_file is not None)
    canvas = draw.shaded(image) if isinstance(image, DepthImage) else image.values
    pixels = image.camera.project(truth)
    zoom = _TILE / (1.6 * np.ptp(pixels, axis=0).max() + 1)
    shift = _TILE / 2 - zoom * (pixels.min(0) + pixels.max(0)) / 2
    tile = cv2.warpAffine(canvas, np.c_[zoom * np.eye(2), shift], (_TILE, _TILE))
    for joints, colour in ((truth, _TRUE_COLOUR), (predicted, _PREDICTED_COLOUR)):
        draw.draw_lines(tile, zoom * image.camera.project(joints) + shift, skeleton, colour)
    draw.draw_caption(tile, caption, np.zeros(2))
    return tile


def _label(method: str, report: metrics.Metrics) -> str:
    # Matplotlib would read text between dollar signs as mathematics, and hide a leading underscore.
    text = " " * method.startswith("_") + method.replace("$", r"\$")
    return f"{text} ({report['mean_error_mm']:.2f} mm)" if "mean_error_mm" in report else text


def _save(axes: Axes, path: Path) -> None:
    figure = axes.get_figure(root=True)
    assert figure
    with atomic_write(path) as file:
        figure.savefig(file, format="png", dpi=130)
