"""Model-label photos with MediaPipe, into the folder that `topohand train --photos` reads.

Each photo is labelled as it is and mirrored. A hand is kept only where the two answers agree, and
is their mean; any other estimate is marked as doubtful, so that training looks away from it.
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
from PIL import Image, ImageOps
from tqdm import tqdm

from topohand.geometry.skeleton import HAND

LONGEST_SIDE = 480
AGREEMENT = 0.07
"""The mean gap between the two answers, as a share of the hand's size."""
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
    out: Path = Path("photos")
    """A new folder."""


@dataclass(frozen=True)
class Landmarks:
    points: np.ndarray
    """(21, 3) pixels; the third is the depth behind the hand's centre, at the same scale."""
    is_left: bool

    @property
    def size(self) -> float:
        return float(np.ptp(self.points[:, :2], axis=0).max())

    def gap(self, other: "Landmarks") -> float:
        return float(np.linalg.norm((self.points - other.points)[:, :2], axis=1).mean()) / self.size


@cache
def models() -> tuple[Any, Any]:
    solutions = mediapipe.solutions
    hands = solutions.hands.Hands(True, max_num_hands=4, min_detection_confidence=0.35)
    return hands, solutions.face_detection.FaceDetection(0.6, model_selection=1)


def find_hands(photo: np.ndarray, mirrored: bool) -> list[Landmarks]:
    margin = round(MARGIN * min(photo.shape[:2]))
    padded = cv2.copyMakeBorder(photo, *[margin] * 4, cv2.BORDER_REPLICATE)
    found = models()[0].process(cv2.flip(padded, 1) if mirrored else padded)
    if not found.multi_handedness:
        return []
    hands = []
    for image, world, side in zip(
        found.multi_hand_landmarks,
        found.multi_hand_world_landmarks,
        found.multi_handedness,
        strict=True,
    ):
        flat, solid = (np.array([(p.x, p.y, p.z) for p in x.landmark]) for x in (image, world))
        flat *= [padded.shape[1], padded.shape[0], padded.shape[1]]
        # MediaPipe gives two opinions of depth, and their mean is steadier than either.
        scale = np.sqrt(flat[:, :2].var(0).sum() / solid[:, :2].var(0).sum())
        depth = (flat[:, 2] + scale * solid[:, 2]) / 2
        x = padded.shape[1] - flat[:, 0] if mirrored else flat[:, 0]
        points = np.stack([x - margin - 0.5, flat[:, 1] - margin - 0.5, depth - depth.mean()], 1)
        # It takes every image for a selfie.
        hands.append(Landmarks(points, (side.classification[0].label == "Left") == mirrored))
    return hands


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
    first = [] if is_background else find_hands(photo, False)
    second = [] if is_background else find_hands(photo, True)
    hands: list[Landmarks] = []
    for hand in first:
        twin = min(second, key=hand.gap, default=None)
        is_new = all(hand.gap(known) > 0.3 for known in hands)
        if twin and twin.is_left == hand.is_left and hand.gap(twin) < AGREEMENT and is_new:
            hands.append(Landmarks((hand.points + twin.points) / 2, hand.is_left))
    doubtful = [x for x in first + second if all(x.gap(hand) > 0.3 for hand in hands)]
    image.save(target.with_suffix(".jpg"), quality=90)
    if hands:
        mask = np.max([outline(photo, hand) for hand in hands], axis=0)
        Image.fromarray(mask > 127).save(target.with_suffix(".png"))
    return {
        "name": target.name,
        "source": source.parent.name,
        "is_background": is_background,
        "hands": [{"points": x.points.round(2).tolist(), "is_left": x.is_left} for x in hands],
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
    (options.out / "labels.json").write_text(json.dumps(photos))
    print(f"Model-labelled {sum(len(photo['hands']) for photo in photos)} hands in {options.out}")


if __name__ == "__main__":
    main(tyro.cli(LabelPhotos))
