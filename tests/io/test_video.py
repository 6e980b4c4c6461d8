"""Videos in, and overlay videos out."""

import av
import numpy as np
import pytest
from PIL import Image

from tests.support import staging
from tests.support.containers import write_video
from topohand import Camera, Source, read_results

TINY = Camera(50, 50, 31.5, 23.5, 64, 48)
CAMERA = ("--camera", "500,500,319.5,239.5")
QUARTERS = np.uint8([[[250, 0, 0], [0, 250, 0]], [[0, 0, 250], [250, 250, 0]]])
IMAGE = QUARTERS.repeat(24, 0).repeat(32, 1)
TIMES = [0, 0.02, 0.05, 0.5, 0.55]


def read(path, camera=None, **options):
    return [raw_frame for raw_frame, _ in Source(path, **options).frames(camera, None)]


@pytest.mark.parametrize("name", ["a.mp4", "à b: c.MOV", "a.mkv", "a.webm"])
def test_every_frame_comes_with_its_own_time(tmp_path, name):
    greys = [np.full((48, 64, 3), 40 * index, np.uint8) for index in range(5)]
    raw_frames = read(write_video(tmp_path / name, greys, TIMES), fps=7)
    assert [raw_frame.time for raw_frame in raw_frames] == pytest.approx(TIMES, abs=1e-3)
    assert [raw_frame.color.mean() for raw_frame in raw_frames] == pytest.approx(
        range(0, 200, 40), abs=3
    )


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phones_rotation_is_undone(tmp_path, turns, mirrored):
    (raw_frame,) = read(write_video(tmp_path / "a.mov", [IMAGE], None, 90 * turns, mirrored))
    expected = np.rot90(IMAGE, turns)[:, :: -1 if mirrored else 1]
    assert abs(raw_frame.color - expected.astype(int)).mean() < 5


def test_a_tag_in_an_old_encoding_does_no_harm(tmp_path):
    path = write_video(tmp_path / "a.mp4", [IMAGE])
    assert b"VideoHandler" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert len(read(path)) == 1


def test_a_video_gives_the_hand_of_its_images(topohand, tmp_path):
    truth = staging.hand((0.05, 0.05, 0.5))
    path = write_video(tmp_path / "a.mp4", [np.rot90(staging.photo(truth)).copy()] * 3, None, -90)
    rows = topohand("predict", path).rows
    assert [(row["source"], row["camera"]) for row in rows] == [("a.mp4", "guessed")] * 3
    assert [(hand["id"], hand["side"]) for row in rows for hand in row["hands"]] == [
        (0, "right")
    ] * 3
    clean = staging.clean_hand(staging.photo(truth), camera=None)
    assert np.abs(rows[-1]["hands"][0]["pixels"] - clean.pixels).mean() < 4


@pytest.mark.parametrize("kind", ["video", "stack", "folder"])
def test_depth_beside_a_video_pairs_in_order(topohand, tmp_path, kind):
    depths, place = (
        [np.full((24, 32), 1000 + index, np.uint16) for index in range(3)],
        tmp_path / "d",
    )
    if kind == "video":
        place = write_video(place.with_suffix(".mkv"), depths)
    elif kind == "stack":
        np.save(place := place.with_suffix(".npy"), depths)
    else:
        place.mkdir()
        for index, depth in enumerate(depths):
            Image.fromarray(depth).save(place / f"{index}.png")
    video = write_video(tmp_path / "a.mp4", [IMAGE] * 3)
    assert [x.depth[0, 0] for x in read(video, TINY, depth=place)] == [1000, 1001, 1002]
    camera, longer = ("--camera", "50,50,31.5,23.5"), write_video(tmp_path / "b.mp4", [IMAGE] * 4)
    topohand("predict", longer, "--depth", place, *camera).assert_refused(place, "after 3 frames")
    topohand("predict", video, "--depth", video, *camera).assert_refused("8-bit")


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "webm"])
def test_a_cut_video_keeps_its_rows_and_does_not_pass_for_finished(topohand, tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 255, (40, 48, 64, 3), np.uint8)
    index_first = {"movflags": "faststart"} if suffix == "mp4" else {}
    path = write_video(tmp_path / f"a.{suffix}", noise, **index_first)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    topohand("predict", path, "--out", tmp_path / "a.jsonl").assert_refused(path, "truncated")
    assert not (tmp_path / "a.jsonl").exists()
    assert 15 < len(list(read_results(tmp_path / "a.jsonl.partial"))) < 40


def test_a_playlist_named_like_a_video_is_not_followed(topohand, tmp_path):
    write_video(tmp_path / "private.mp4", [IMAGE])
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    topohand("predict", tmp_path / "list.mp4").assert_refused("list.mp4", "expected a video")


@pytest.mark.parametrize(("suffix", "codec"), [("mp4", "h264"), ("webm", "vp9")])
def test_an_overlay_video_is_one_that_browsers_play(topohand, tmp_path, suffix, codec):
    truth, drawn = staging.hand(), tmp_path / f"drawn.{suffix}"
    path = write_video(tmp_path / "a.mkv", [staging.millimetres(truth)[:479, :639]] * 5, TIMES)
    assert len(topohand("predict", path, *CAMERA, "--overlay", drawn).rows) == 5
    with av.open(drawn) as container:
        stream, images = container.streams.video[0], list(container.decode(video=0))
        assert (stream.codec_context.name, stream.codec_context.pix_fmt) == (codec, "yuv420p")
    assert [image.time for image in images] == pytest.approx(TIMES, abs=2e-3)
    data = drawn.read_bytes()
    assert suffix == "webm" or data.index(b"moov") < data.index(b"mdat")
    u, v = staging.CAMERA.project(truth.joints[10:12].mean(0)).round().astype(int)
    patch = images[-1].to_ndarray(format="rgb24")[v - 5 : v + 5, u - 5 : u + 5]
    assert (patch.astype(int) @ [-1, 1, 0]).max() > 40


def test_overlays_of_a_video_replace_nothing_else(topohand, tmp_path):
    path = write_video(tmp_path / "a.mp4", [IMAGE] * 2)
    topohand("predict", path, "--overlay", path).assert_refused("one of the inputs")
    topohand("predict", path, "--overlay", tmp_path / "b.mov").assert_refused(".mp4 or .webm")
    assert topohand("predict", path, "--overlay", tmp_path / "drawn").status == 0
    assert sorted(x.name for x in (tmp_path / "drawn").iterdir()) == ["000000.png", "000001.png"]
    Image.fromarray(IMAGE).save(tmp_path / "000000.png")
    topohand("predict", path, "--overlay", tmp_path).assert_refused("000000.png", "no overlay")


@pytest.mark.parametrize("suffix", ["avi", "MTS", "m2ts", "3gp", "mpg", "wmv", "flv"])
def test_other_containers_give_their_frames_and_times_in_order(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 60, (48, 64, 3), np.uint8)
    images = [np.roll(noise, index, 1) + np.uint8(4 * index) for index in range(12)]
    raw_frames = read(write_video(tmp_path / f"a.{suffix}", images))
    times = np.array([raw_frame.time for raw_frame in raw_frames])
    assert times - times[0] == pytest.approx(np.arange(12) / 30, abs=1e-3)
    assert 0 <= times[0] < 0.1
    assert (np.diff([raw_frame.color.mean() for raw_frame in raw_frames]) > 0).all()
