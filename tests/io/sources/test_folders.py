"""Folders as people lay them out: nothing is dropped, or passed over without a word."""

import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from tests.support.containers import write_video
from topohand import Source
from topohand.io.sources.recordings import find_recordings, passed_over_note

RGB = (
    np.uint8([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]]).repeat(24, 0).repeat(32, 1)
)
DEPTH = np.arange(48 * 64, dtype=np.uint16).reshape(48, 64) + 500


def lay_out(root, *names):
    for name in names:
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if path.name == "camera.json":
            path.write_text(json.dumps({"fx": 50, "fy": 50, "cx": 31.5, "cy": 23.5}))
        elif path.suffix.lower() in (".png", ".jpg"):
            is_depth = name.lower().removeprefix("aligned_").startswith("depth")
            Image.fromarray(DEPTH if is_depth else RGB).save(path)
        elif path.suffix.lower() in (".mp4", ".3gp", ".mts"):
            write_video(path, [RGB])
        else:
            path.touch()
    return root


def read(place, **options):
    return [raw_frame for raw_frame, _ in Source(place, **options).frames(None, None)]


@pytest.mark.parametrize(
    ("color", "depth"),
    [
        ("rgb/0.png", "depth/0.png"),
        ("color/0.png", "Depth/0.png"),
        ("Colour/0.jpg", "depths/0.png"),
        ("rgb_images/0.jpg", "aligned_depth_to_color/0.png"),
        ("images/0.jpg", "DepthMaps/0.png"),
        ("0.jpg", "depth/0.png"),
        ("rgb.mp4", "depth/0.png"),
    ],
)
def test_colour_and_depth_under_other_names(tmp_path, color, depth):
    (raw_frame,) = read(lay_out(tmp_path, color, depth, "camera.json"))
    assert abs(raw_frame.color - RGB.astype(int)).mean() < 6
    assert (raw_frame.depth == DEPTH).all()
    assert find_recordings(tmp_path) == ([tmp_path], [])


def test_one_input_names_what_it_passes_over(topohand, tmp_path):
    others = ["preview.png", "masks/0.png", "a.mp4", "depth/notes.txt", "depth_vis/0.png", ".git"]
    outcome = topohand("predict", lay_out(tmp_path, "depth/0.png", "camera.json", *others))
    assert len(outcome.rows) == 1
    assert "Passed over 5: a.mp4, depth_vis, masks, preview.png, depth/notes.txt." in outcome.err


def test_many_files_of_one_kind_are_counted():
    note = passed_over_note([*(f"{index}.txt" for index in range(900)), "a.gif"])
    assert note == "Passed over 901: 0.txt and 899 more .txt, a.gif."


def test_every_recording_under_a_folder_is_found(tmp_path):
    lay_out(tmp_path / "ep", "0.png", "preview.mp4")
    lay_out(tmp_path / "rig", "rgb/0.png", "depth/0.png", "masks/0.png", "a.mp4", "day1/b.MTS")
    lay_out(tmp_path, "cam.3gp", "cam.jpg", "poses.npy", "x.svo", "rgb/take1/0.png", "out/a.mp4")
    found, passed_over = find_recordings(tmp_path, [tmp_path / "out"])
    assert [path.relative_to(tmp_path).as_posix() for path in found] == [
        *("cam.3gp", "ep", "ep/preview.mp4", "rgb/take1"),
        *("rig", "rig/a.mp4", "rig/day1/b.MTS"),
    ]
    assert passed_over == ["cam.jpg", "poses.npy", "x.svo", "rig/masks"]


@pytest.mark.parametrize(
    "stems",
    [
        ["cam1.1", "cam1.2", "cam1.9", "cam1.10", "cam1.11"],
        ["cam1.3", "cam1.6", "cam1.12"],
        ["1.9", "1.10", "2.1"],
        ["take.5", "take.10", "Take.11"],
        ["0.0", "0.033", "0.1", "1.25", "1.5", "10.0"],
        ["t0.5", "t1.25", "t1.5"],
        ["1700000000123456788", "1700000000123456789"],
        ["a-2", "a-10", "b-1"],
    ],
)
def test_frames_go_in_natural_order_and_pair_by_their_numbers(tmp_path, stems):
    lay_out(tmp_path, "camera.json", *(f"rgb/{x}_c.png" for x in stems))
    assert [x.name for x in read(tmp_path)] == [f"{x}_c.png" for x in stems]
    lay_out(tmp_path, *(f"depth/{x}_d.png" for x in stems))
    assert [x.name for x in read(tmp_path)] == [f"{x}_d.png" for x in stems]


@pytest.mark.parametrize("suffix", ["HEIC", "avif"])
def test_a_phones_photo_is_upright_and_has_its_lens(tmp_path, suffix):
    pillow_heif.register_heif_opener()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.FocalLengthIn35mmFilm] = 26
    Image.fromarray(np.rot90(RGB)).save(tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95)
    (raw_frame,) = read(tmp_path)
    assert abs(raw_frame.color - RGB.astype(int)).mean() < 6
    assert raw_frame.camera.fx == pytest.approx(26 * 80 / 43.27, rel=1e-3)


@pytest.mark.parametrize(("size", "focal"), [((32, 24), 40), ((30, 40), 50), ((40, 40), 80)])
def test_a_cropped_photo_keeps_the_focal_length_of_the_whole(tmp_path, size, focal):
    exif, tags = Image.Exif(), ExifTags.Base
    stated = {tags.FocalLengthIn35mmFilm: 43, tags.ExifImageWidth: 64, tags.ExifImageHeight: 48}
    exif.get_ifd(ExifTags.IFD.Exif).update(stated)
    Image.new("RGB", size).save(tmp_path / "a.jpg", exif=exif)
    assert read(tmp_path)[0].camera.fx == pytest.approx(focal, rel=0.01)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_exif_turns_depth_as_it_does_colour(tmp_path, suffix, orientation, turns):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for name, image in (("color", RGB), ("depth", DEPTH)):
        (tmp_path / name).mkdir()
        Image.fromarray(np.rot90(image, turns)).save(tmp_path / name / f"0.{suffix}", exif=exif)
    (raw_frame,) = read(lay_out(tmp_path, "camera.json"))
    assert (raw_frame.color == RGB).all()
    assert (raw_frame.depth == DEPTH).all()
