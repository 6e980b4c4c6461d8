"""The manual's examples and links."""

import json
import re
import shlex
import shutil
from itertools import pairwise
from pathlib import Path

import pytest
import tyro
import yaml
from PIL import Image

from tests.support import rigs, staging
from tests.support.containers import Recorder, write_video
from topohand import Camera, HandTracker, Source, read_results, write_results
from topohand.camera.rig_files import RigCamera, write_rig
from topohand.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
QUICK_COMMANDS = ("predict", "view", "convert", "synth")


def blocks(language):
    pattern = re.compile(f"```{language}\n(.*?)```", re.DOTALL)
    return [(page.stem, block) for page in PAGES for block in pattern.findall(page.read_text())]


COMMANDS = [
    shlex.split(line.partition("|")[0], comments=True)[1:]
    for _, block in blocks("sh")
    for line in block.splitlines()
    if line.startswith("topohand ")
]
RUNNABLE = [
    x for x in COMMANDS if x[0] in QUICK_COMMANDS and not {"--model", "--hand-model"} & {*x}
]


@pytest.fixture(scope="module")
def frames():
    hands = [staging.hand((0.004 * index, 0.08, 0.6)) for index in range(3)]
    return [(n / 30, staging.photo(x), staging.millimetres(x)) for n, x in enumerate(hands)]


@pytest.fixture(scope="module")
def files(tmp_path_factory, frames):
    """Everything that the examples name."""
    folder, camera = tmp_path_factory.mktemp("manual"), staging.CAMERA
    for name in ("frames", "recordings"):
        (folder / name).mkdir()
    bag = Recorder(folder / "episode.mcap")
    bag.camera("/camera/color/camera_info", camera)
    for index, (seconds, color, depth) in enumerate(frames):
        bag.image("/camera/color/image_raw", seconds, color)
        bag.image("/camera/aligned_depth_to_color/image_raw", seconds, depth)
        Image.fromarray(depth).save(folder / f"frames/{index}.png")
    shutil.copy(bag.save(), folder / "recordings")
    Image.fromarray(color).save(folder / "photo.jpg")
    Image.fromarray(depth).save(folder / "depth.png")
    for name in ("clip.mp4", "clip.mov"):
        write_video(folder / name, [color for _, color, _ in frames])
    (folder / "take").mkdir()
    rig = {"left": RigCamera(rigs.camera_at(0)), "right": RigCamera(rigs.camera_at(45))}
    write_rig(folder / "rig.json", rig)
    for name, view in rig.items():
        image = rigs.seen(staging.photo, [staging.hand()], view.camera)
        write_video(folder / f"take/{name}.mp4", [image] * 3)
    lens = {name: getattr(camera, name) for name in ("fx", "fy", "cx", "cy")}
    write_results(HandTracker().predict(folder / "episode.mcap"), folder / "hands.parquet")
    (folder / "camera.yaml").write_text(yaml.safe_dump(lens))
    return folder


@pytest.fixture
def in_users_folder(files, tmp_path, monkeypatch):
    """With a recording in place of the live camera, and no window."""
    monkeypatch.chdir(shutil.copytree(files, tmp_path / "user"))
    live = {"realsense": Source("episode.mcap").stream}
    monkeypatch.setattr("topohand.io.sources.source.live_stream", live.get)


@pytest.mark.parametrize(("page", "code"), blocks("python"), ids=[x for x, _ in blocks("python")])
def test_python_examples_run(in_users_folder, frames, capfd, page, code):
    exec(code, {"your_frames": lambda: frames, "__name__": "__main__"})
    assert capfd.readouterr().out.strip() not in ("", "{}")


@pytest.mark.parametrize("arguments", RUNNABLE, ids=" ".join)
def test_quick_commands_run(in_users_folder, topohand, arguments):
    if arguments[0] == "view" and "--out" not in arguments:
        arguments = [*arguments, "--out", "window.rrd"]
    if arguments[0] == "synth":
        arguments = [*arguments, "--count", "2"]
    outcome = topohand(*arguments)
    assert outcome.status == 0, outcome.err
    options = dict(pairwise(arguments))
    for option in options.keys() & {"--out", "--overlay"}:
        assert Path(options[option]).stat().st_size
    if "--out" not in options:
        assert all(row["hands"] for row in outcome.rows)
    elif options["--out"].endswith((".jsonl", ".npz", ".parquet")):
        assert [len(row.hands) for row in read_results(options["--out"])] == [1, 1, 1]


@pytest.mark.parametrize("arguments", [x for x in COMMANDS if x not in RUNNABLE], ids=" ".join)
def test_commands_that_need_a_dataset_or_a_long_run_are_understood(monkeypatch, arguments):
    class Understood(Exception):
        pass

    def stopping_after(parse):
        def parse_and_stop(*given, **options):
            raise Understood(parse(*given, **options))

        return parse_and_stop

    monkeypatch.setattr(tyro, "cli", stopping_after(tyro.cli))
    with pytest.raises(Understood):
        main(arguments)


def test_the_camera_file_in_the_manual_loads(tmp_path):
    (text,) = (block for page, block in blocks("json") if page == "cameras")
    (tmp_path / "camera.json").write_text(text)
    assert (
        Camera.load(tmp_path / "camera.json").depth_camera.fx
        == json.loads(text)["depth_camera"]["fx"]
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings]
