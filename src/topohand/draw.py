"""Images for people: colour or shaded depth, with hands over it."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from topohand.arrays import Float, UInt8
from topohand.camera import Camera
from topohand.geometry import cross, length, unit
from topohand.geometry.box import BOX
from topohand.geometry.skeleton import HAND, WRIST, Skeleton
from topohand.hand import Hand, Mesh
from topohand.images.depth import DepthImage
from topohand.images.frame import Frame

RGBArray = UInt8[np.ndarray, "height width 3"]

_FINGER_COLOURS = ((255, 92, 82), (255, 184, 48), (74, 214, 109), (56, 176, 255), (197, 120, 255))
_NEAR_TINT, _FAR_TINT = np.array([[250, 244, 232], [52, 66, 98]], np.float32)
_MESH_COLOUR = (150, 200, 235)
BOX_COLOUR = (255, 235, 60)
_SUBPIXEL_BITS = 4
_TILE_WIDTH, _TILE_HEIGHT = 640, 480


def shaded(image: DepthImage) -> RGBArray:
    """The surface lit from the camera, paler when near; black where there is no reading."""
    depth = image.metres()
    valid = depth > 0
    if not valid.any():
        return np.zeros((*depth.shape, 3), np.uint8)
    log_depth = np.log(np.where(valid, depth, depth.max()))
    near, far = np.percentile(log_depth[valid], [0.5, 99])
    remoteness = ((log_depth - near) / max(far - near, 0.3)).clip(0, 1).astype(np.float32)
    dx, dy = (
        cv2.Sobel(log_depth, -1, *axis, scale=image.camera.fx / 8) for axis in ((1, 0), (0, 1))
    )
    light = (0.35 + 0.65 / np.sqrt(1 + 0.5 * (dx**2 + dy**2))) * valid
    tint = _NEAR_TINT + remoteness[..., None] * (_FAR_TINT - _NEAR_TINT)
    return (tint * light[..., None]).astype(np.uint8)


def draw_skeleton(canvas: RGBArray, pixels: Float[np.ndarray, "21 2"], caption: str = "") -> None:
    thickness = max(1, round(np.ptp(pixels, axis=0).max() / 70))
    points = _fixed_point(pixels).tolist()
    for start, end in HAND.bones:
        colour = _FINGER_COLOURS[(end - 1) // 4]
        cv2.line(canvas, points[start], points[end], colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
    radius = round((0.6 * thickness + 0.6) * 2**_SUBPIXEL_BITS)
    for point in points:
        cv2.circle(canvas, point, radius, (20, 24, 36), -1, cv2.LINE_AA, _SUBPIXEL_BITS)
    if caption:
        draw_caption(canvas, caption, pixels[WRIST])


def draw_caption(canvas: RGBArray, caption: str, beside: np.ndarray) -> None:
    zoom = max(1, round(max(canvas.shape) / 900))
    font, margin = (cv2.FONT_HERSHEY_SIMPLEX, 0.45 * zoom), 4 * zoom
    (width, height), _ = cv2.getTextSize(caption, *font, zoom)
    room = [canvas.shape[1] - width - margin, canvas.shape[0] - margin]
    place = beside + zoom * np.array([8, 22])
    x, y = place.clip([margin, height + margin], room).astype(int).tolist()
    corners = (x - margin, y - height - margin), (x + width + margin, y + margin)
    cv2.rectangle(canvas, *corners, (20, 24, 36), -1)
    cv2.putText(canvas, caption, (x, y), *font, (255,) * 3, zoom, cv2.LINE_AA)


def draw_lines(
    canvas: RGBArray, pixels: np.ndarray, skeleton: Skeleton, colour: tuple[int, int, int]
) -> None:
    edges = _fixed_point(pixels)[np.array(skeleton.bones)]
    thickness = max(1, round(max(canvas.shape) / 500))
    cv2.polylines(canvas, list(edges), False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)


def draw_mesh(canvas: RGBArray, mesh: Mesh, camera: Camera) -> None:
    """Paint the faces that point at the camera, far ones first."""
    vertices = camera.from_world(mesh.vertices)
    a, b, c = vertices[mesh.faces.T]
    light = -(unit(cross(b - a, c - a)) * unit(a)).sum(1) * (-1 if camera.mirrored else 1)
    order = np.argsort(-length(a + b + c))
    order = order[light[order] > 0]
    colours = (0.3 + 0.7 * light[order, None]) * _MESH_COLOUR
    corners = _fixed_point(camera.project(vertices))[mesh.faces[order]]
    for triangle, colour in zip(corners, colours.tolist(), strict=True):
        cv2.fillConvexPoly(canvas, triangle, colour, cv2.LINE_8, _SUBPIXEL_BITS)


def overlay(frame: Frame, hands: Sequence[Hand]) -> RGBArray:
    """On the colour, if there is any. A rig's views are tiled."""
    if len(frame.views) > 1:
        tiles = [_tile(name, view, hands) for name, view in frame.views.items()]
        return contact_sheet(tiles, math.ceil(math.sqrt(len(tiles))))
    image = frame.image
    assert image
    canvas = shaded(image) if isinstance(image, DepthImage) else image.values.copy()
    camera = image.camera
    for hand in sorted(hands, key=lambda hand: -length(camera.from_world(hand.joints)).mean()):
        if hand.mesh:
            draw_mesh(canvas, hand.mesh, camera)
        if held := hand.held_object:
            draw_lines(canvas, camera.project(camera.from_world(held.corners)), BOX, BOX_COLOUR)
        pixels = camera.project(camera.from_world(hand.joints))
        draw_skeleton(canvas, pixels, f"{hand.id} {hand.side} {hand.score:.2f}")
    return canvas


def _tile(name: str, view: Frame, hands: Sequence[Hand]) -> RGBArray:
    """Of one size for every view and frame, as a video needs."""
    tile = np.zeros((_TILE_HEIGHT, _TILE_WIDTH, 3), np.uint8)
    if view.image:
        drawn = overlay(view, [hand for hand in hands if any(map(view.shows, hand.joints))])
        zoom = min(_TILE_HEIGHT / drawn.shape[0], _TILE_WIDTH / drawn.shape[1])
        height, width = (max(1, round(zoom * side)) for side in drawn.shape[:2])
        top, left = (_TILE_HEIGHT - height) // 2, (_TILE_WIDTH - width) // 2
        fitted = cv2.resize(drawn, (width, height), interpolation=cv2.INTER_AREA)
        tile[top : top + height, left : left + width] = fitted
    draw_caption(tile, name, np.zeros(2))
    return tile


def contact_sheet(tiles: Sequence[RGBArray], columns: int) -> RGBArray:
    blanks = [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    cells = [*tiles, *blanks]
    return np.vstack([np.hstack(cells[i : i + columns]) for i in range(0, len(cells), columns)])


def _fixed_point(pixels: np.ndarray) -> np.ndarray:
    # Points far outside the image would overflow OpenCV's integers.
    return (pixels.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
