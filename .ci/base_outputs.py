"""What a base install must do, checked in a folder of its own with nothing else installed."""

import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import trimesh
from PIL import Image

from topohand import HandTracker, read_results, write_results
from topohand.cli.demo import SAMPLE
from topohand.io.object_meshes import read_objects


def topohand(*arguments: object) -> str:
    """Its one line of standard error is a summary: no library may add a warning."""
    command = [Path(sys.executable).with_name("topohand"), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, len(done.stderr.splitlines())) == (0, 1), done.stderr
    return done.stdout


assert not any(map(find_spec, ("torch", "scipy")))
assert "hand, score" in topohand("demo")
assert Image.open("topohand-demo.png").size == (640, 480)

(still,) = HandTracker(mesh=True).predict(SAMPLE)
for name in ("still.glb", "still.obj"):
    topohand("predict", SAMPLE / "depth", "--camera", SAMPLE / "camera.json", "--out", name)
    vertices = np.concatenate([hand.mesh.vertices for hand in still.hands])
    (written,) = read_objects([Path(name)])
    assert np.allclose(written.vertices.max(0), vertices.max(0), atol=1e-3)

for stream in ("color", "depth"):
    Path("in/clip", stream).mkdir(parents=True)
for index in range(3):
    Image.open(SAMPLE / "depth/000000.png").save(f"in/clip/depth/{index}.png")
    Image.open("topohand-demo.png").save(f"in/clip/color/{index}.jpg")
clip = "--camera", SAMPLE / "camera.json", "--fps", 30, "--mesh", "--objects"
topohand("predict", "in/clip", *clip, "--out", "clip.jsonl", "--overlay", "drawn")
topohand("predict", "in", *clip, "--out", "many", "--format", "npz")
assert len(list(Path("drawn").iterdir())) == 3
for name in ("clip.jsonl", "many/clip.npz"):
    assert [bool(row.hands) for row in read_results(name)] == [True] * 3
write_results(read_results("clip.jsonl"), "clip.glb")
assert trimesh.load("clip.glb").geometry
print(f"The base install works with NumPy {np.__version__}.")
