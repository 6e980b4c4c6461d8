"""Model-label photos with MediaPipe, into the folder that `topohand train --photos` reads.

MediaPipe and topohand both propose hands. MediaPipe's landmark network then sees each in several
views, turned, zoomed and mirrored. A hand is kept where the views agree, and is their mean, which
is steadier than any one answer; any other is marked as doubtful, so that training ignores it.
"""

import json
import multiprocessing
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import mediapipe
import numpy as np
import tyro
from mediapipe_landmarks import Landmarks, estimate
from PIL import Image, ImageOps
from tqdm import tqdm

from topohand import HandTracker
from topohand.geometry.skeleton import HAND

LONGEST_SIDE = 640
VIEWS = [
    (mirrored, roll * (-1) ** mirrored, zoom)
    for mirrored in (False, True)
    for roll, zoom in ((0.0, 1.0), (0.2, 0.9), (-0.2, 1.08))
]
AGREEMENT, SAME_HAND = 0.055, 0.2
"""Mean gaps between joints, as a share of the hand's size: of a view from the mean of all views;
and of two proposals."""
MARGIN = 0.15
"""Added round each photo, since MediaPipe misses a hand that fills the image."""
OUTLINE_PIXELS = 96
"""The size of a hand while its outline is being found."""


@dataclass(frozen=True)
class LabelPhotos:
    """Model-label photos for training."""

    hands: list[Path]
    """Folders of photos that show hands, not all of which MediaPipe need find."""
    backgrounds: list[Path]
    """Folders of photos that show none."""
    stretched: tuple[str, ...] = ()
    """Names of the folders whose photos have lost their aspect ratio, and so their 3D."""
    out: Path = Path("photos")
    """A new folder."""


@cache
def models() -> tuple[Any, Any, HandTracker]:
    cv2.setNumThreads(1)
    solutions = mediapipe.solutions
    hands = solutions.hands.Hands(True, 4, model_complexity=0, min_detection_confidence=0.3)
    faces = solutions.face_detection.FaceDetection(0.6, model_selection=1)
    return hands, faces, HandTracker(max_hands=4, threads=1)


def propose_hands(photo: np.ndarray) -> list[Landmarks]:
    margin = round(MARGIN * min(photo.shape[:2]))
    padded = cv2.copyMakeBorder(photo, *[margin] * 4, cv2.BORDER_REPLICATE)
    theirs = [
        np.array([(p.x, p.y) for p in hand.landmark]) * padded.shape[1::-1] - margin
        for hand in models()[0].process(padded).multi_hand_landmarks or []
    ]
    ours = [hand.pixels for hand in models()[2].detect(photo)]
    return [Landmarks(np.c_[pixels, np.zeros(21)]) for pixels in theirs + ours]


def find_hands(photo: np.ndarray) -> tuple[list[Landmarks], list[Landmarks]]:
    """The sure hands and the doubtful ones."""
    sure, doubtful = list[Landmarks](), list[Landmarks]()
    for proposal in propose_hands(photo):
        if any(proposal.gap(hand) < SAME_HAND for hand in sure):
            continue
        framing = estimate(photo, proposal)
        views = [estimate(photo, framing, *view) for view in VIEWS] if framing.score > 0.2 else []
        views = [view for view in views if view.score > 0.6]
        is_left = bool(sum(view.left_score for view in views) > len(views) / 2)
        views = [view for view in views if (view.left_score > 0.5) == is_left]
        if len(views) >= len(VIEWS) - 1:
            hand = Landmarks(np.mean([view.points for view in views], axis=0), is_left)
            if np.mean([hand.gap(view) for view in views]) < AGREEMENT:
                sure += [hand] * all(hand.gap(known) > SAME_HAND for known in sure)
                continue
        doubtful.append(proposal)
    return sure, [x for x in doubtful if all(x.gap(hand) > SAME_HAND for hand in sure)]


def find_faces(photo: np.ndarray) -> list[list[float]]:
    """Circles: x, y and radius."""
    height, width = photo.shape[:2]
    faces = models()[1].process(photo).detections or []
    return [
        [(b.xmin + b.width / 2) * width, (b.ymin + b.height / 2) * height, 0.7 * b.width * width]
        for b in (face.location_data.relative_bounding_box for face in faces)
    ]


def outline(photo: np.ndarray, hand: Landmarks) -> np.ndarray:
    """255 on the hand and its forearm, by GrabCut from the skeleton."""
    palm_length = np.linalg.norm(hand.points[9] - hand.points[0])
    zoom = min(1.0, OUTLINE_PIXELS / (2 * palm_length), 2.5 * OUTLINE_PIXELS / max(photo.shape))
    small = cv2.resize(photo, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
    points, palm = (hand.points[:, :2] + 0.5) * zoom - 0.5, palm_length * zoom
    elbow = points[0] + 4 * (points[0] - points[9])
    *joints, elbow = np.vstack([points, elbow]).round().astype(int).tolist()
    marks = np.full(small.shape[:2], cv2.GC_BGD, np.uint8)
    cv2.line(marks, joints[0], elbow, cv2.GC_PR_BGD, round(2 * palm))
    for mark, width in ((cv2.GC_PR_BGD, 0.6), (cv2.GC_PR_FGD, 0.2), (cv2.GC_FGD, 0.07)):
        for start, end in HAND.bones:
            cv2.line(marks, joints[start], joints[end], mark, max(1, round(width * palm)))
    cv2.fillConvexPoly(marks, cv2.convexHull(np.array(joints)[[0, 1, 5, 9, 13, 17]]), cv2.GC_FGD)
    if (marks % 2 == 0).sum() > 20:
        cv2.grabCut(small, marks, None, None, None, 2, cv2.GC_INIT_WITH_MASK)
    return cv2.resize(marks % 2 * 255, photo.shape[1::-1])


def label(job: tuple[Path, bool, Path]) -> dict[str, Any]:
    source, is_background, target = job
    with Image.open(source) as opened:
        image = ImageOps.exif_transpose(opened).convert("RGB")
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
    photo = np.asarray(image)
    hands, doubtful = ([], []) if is_background else find_hands(photo)
    image.save(target.with_suffix(".jpg"), quality=90)
    if hands:
        mask = np.max([outline(photo, hand) for hand in hands], axis=0)
        Image.fromarray(mask > 127).save(target.with_suffix(".png"))
    return {
        "name": target.name,
        "source": source.parent.name,
        "is_background": is_background,
        "hands": [
            {"points": x.points.round(2).tolist(), "is_left": x.left_score > 0.5} for x in hands
        ],
        "doubtful": [[*x.points[:, :2].mean(0), 0.7 * x.size] for x in doubtful],
        "faces": find_faces(photo),
    }


def main(options: LabelPhotos) -> None:
    sources = [
        (path, folder in options.backgrounds)
        for folder in options.hands + options.backgrounds
        for path in sorted(folder.glob("[!.]*"))
        if path.suffix.lower() in (".jpg", ".jpeg", ".png", ".webp")
    ]
    options.out.mkdir(parents=True)
    jobs = [(*source, options.out / f"{index:06d}") for index, source in enumerate(sources)]
    with multiprocessing.get_context("spawn").Pool() as pool:
        photos = list(tqdm(pool.imap(label, jobs, 16), total=len(jobs)))
    photos = [photo | {"is_stretched": photo["source"] in options.stretched} for photo in photos]
    (options.out / "labels.json").write_text(json.dumps(photos))
    print(f"Model-labelled {sum(len(photo['hands']) for photo in photos)} hands in {options.out}")


if __name__ == "__main__":
    main(tyro.cli(LabelPhotos))
