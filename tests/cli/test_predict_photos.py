"""`topohand predict` on photos as cameras and programs save them, alone and with depth."""

import numpy as np
import pytest
import trimesh
from PIL import ExifTags, Image, ImageOps

from tests.support import staging

TRUTH = staging.hand((0.1, 0.05, 0.5))
PHOTO, DEPTH = Image.fromarray(staging.photo(TRUTH)), Image.fromarray(staging.millimetres(TRUTH))
CAMERA = ("--camera", "500,500,319.5,239.5")


def save(path, image=PHOTO, **options):
    path.parent.mkdir(exist_ok=True)
    image.save(path, **options)
    return path


def only_hand(outcome):
    (row,) = outcome.rows
    (hand,) = row["hands"]
    return hand


def assert_is_the_hand(hand, image=PHOTO, zoom=1.0):
    """Compression may move joints by a few percent of the hand's size."""
    clean = staging.clean_hand(np.asarray(image.convert("RGB")), camera=None)
    pixels = (np.array(hand["pixels"]) + 0.5) / zoom - 0.5
    assert hand["side"] == clean.side
    assert (
        np.linalg.norm(pixels - clean.pixels, axis=1).mean() < 0.03 * np.ptp(clean.pixels, 0).max()
    )


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {}),
        ("a.JPEG", "CMYK", {"progressive": True}),
        ("a.jpg", "L", {}),
        ("a.jpg", "RGB", {"format": "MPO", "save_all": True, "append_images": [PHOTO.reduce(4)]}),
        ("a.png", "RGBA", {}),
        ("a.png", "LA", {}),
        ("a.png", "P", {}),
        ("a.webp", "RGB", {}),
        ("a.webp", "RGBA", {"lossless": True}),
        ("a.bmp", "RGB", {}),
        ("a.tif", "RGB", {}),
    ],
)
def test_every_encoding_gives_the_hand(topohand, tmp_path, name, mode, options):
    image = PHOTO.quantize() if mode == "P" else PHOTO.convert(mode)
    assert_is_the_hand(
        only_hand(topohand("predict", save(tmp_path / name, image, **options))), image
    )


def test_what_is_transparent_is_not_seen(topohand, tmp_path):
    hidden = PHOTO.copy()
    hidden.putalpha(0)
    assert topohand("predict", save(tmp_path / "a.png", hidden)).rows[0]["hands"] == []


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("suffix", ["png", "webp", "tif"])
def test_exif_turns_a_photo_upright(topohand, tmp_path, orientation, suffix):
    upright = only_hand(topohand("predict", save(tmp_path / "upright.png")))
    # All but the two quarter turns undo themselves.
    stored, exif = PHOTO.copy(), Image.Exif()
    stored.getexif()[ExifTags.Base.Orientation] = {6: 8, 8: 6}.get(orientation, orientation)
    exif[ExifTags.Base.Orientation] = orientation
    path = save(tmp_path / f"a.{suffix}", ImageOps.exif_transpose(stored), exif=exif, lossless=True)
    assert only_hand(topohand("predict", path)) == upright


def test_48_megapixels_give_the_same_hand(topohand, tmp_path):
    small = only_hand(topohand("predict", save(tmp_path / "small.png")))
    large = only_hand(topohand("predict", save(tmp_path / "a.jpg", PHOTO.resize((8000, 6000), 2))))
    assert_is_the_hand(large, zoom=12.5)
    assert staging.gap_mm(large["joints"], small["joints"]) < 30


def test_the_lens_comes_from_the_user_or_exif_or_is_a_normal_one(topohand, tmp_path):
    def focal_and_source(millimetres, *options):
        exif = Image.Exif()
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = millimetres
        (row,) = topohand("predict", save(tmp_path / "a.jpg", exif=exif), *options).rows
        (x, _, z), (u, _) = row["hands"][0]["joints"][0], row["hands"][0]["pixels"][0]
        return round((u - 319.5) * z / x), row["camera"]

    assert focal_and_source(27) == (499, "guessed")
    assert focal_and_source(0) == (800, "guessed")
    assert focal_and_source(70, *CAMERA) == (500, "given")


def test_hand_length_scales_the_hand(topohand, tmp_path):
    path = save(tmp_path / "a.png")
    small, large = (only_hand(topohand("predict", path, "--hand-length", x)) for x in (0.1, 0.2))
    # The two crops differ by rounding, which int8 turns into a fraction of a percent of distance.
    assert large["joints"] == pytest.approx(2 * np.array(small["joints"]), abs=0.01)
    topohand("predict", path, "--hand-length", 180).assert_refused("hand_length", "metres")


def test_a_photo_gives_a_mesh_file_and_a_shaded_overlay(topohand, tmp_path):
    path, glb, drawn = save(tmp_path / "a.png"), tmp_path / "a.glb", tmp_path / "drawn.png"
    hand = only_hand(topohand("predict", path, "--mesh"))
    assert topohand("predict", path, "--out", glb, "--overlay", drawn).rows == []
    written = trimesh.load_mesh(glb, process=False).vertices
    assert written == pytest.approx(np.array(hand["mesh"]["vertices"]), abs=1e-5)
    changed = (np.asarray(Image.open(drawn)) != np.asarray(PHOTO)).any(2)
    on_hand = np.asarray(DEPTH) < 1000
    assert changed[on_hand].mean() > 0.45
    assert changed[~on_hand].mean() < 0.02


@pytest.mark.parametrize(
    ("colors", "depths"),
    [
        (("1.jpg", "2.jpg"), ("1.png", "2.png")),
        (("rgb_01.png", "rgb_02.png"), ("d1.png", "d2.png")),
    ],
)
def test_colour_and_depth_pair_by_name(topohand, tmp_path, colors, depths):
    for name, image in zip(colors, (PHOTO, PHOTO.point(lambda _: 0)), strict=True):
        save(tmp_path / "color" / name, image)
    for name, image in zip(depths, (DEPTH, Image.fromarray(staging.millimetres())), strict=True):
        save(tmp_path / "depth" / name, image)
    rows = topohand("predict", tmp_path, *CAMERA).rows
    assert [(row["source"], len(row["hands"])) for row in rows] == [(depths[0], 1), (depths[1], 0)]
    with Image.open(tmp_path / "color" / colors[0]) as decoded:
        clean = staging.clean_hand(np.asarray(decoded), np.asarray(DEPTH))
    assert staging.gap_mm(rows[0]["hands"][0]["joints"], clean.joints) < 1
    assert (
        topohand("predict", tmp_path / "color", "--depth", tmp_path / "depth", *CAMERA).rows == rows
    )


def test_what_cannot_be_paired_is_refused(topohand, tmp_path):
    photo, depth = save(tmp_path / "color/1.png"), save(tmp_path / "depth/1.png", DEPTH)
    topohand("predict", tmp_path).assert_refused(depth, "needs a camera")
    topohand("predict", depth, "--depth", depth, *CAMERA).assert_refused(depth, "a photo belongs")
    topohand("predict", tmp_path, *CAMERA, "--overlay", photo).assert_refused("one of the inputs")
    save(tmp_path / "color/2.png", PHOTO.crop((0, 0, 640, 360)))
    topohand("predict", tmp_path, *CAMERA).assert_refused("2 colour images", "has 1 of depth")
    stray = save(tmp_path / "depth/3.png", DEPTH)
    topohand("predict", tmp_path, *CAMERA).assert_refused(stray, "matches its name")
    stray = stray.rename(stray.with_name("2.png"))
    topohand("predict", tmp_path, *CAMERA).assert_refused(stray, "640 x 360", "aspect")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_truncated_photo_gets_one_line(topohand, tmp_path, suffix):
    path = save(tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[:1200])
    topohand("predict", path).assert_refused(path, "truncated")


def test_an_animation_is_not_a_photo(topohand, tmp_path):
    path = save(tmp_path / "a.webp", save_all=True, append_images=[PHOTO.rotate(9)])
    topohand("predict", path).assert_refused(path, "several frames")
