import ast
import subprocess
import sys
from pathlib import Path

import pytest

import topohand

PACKAGE = Path(topohand.__file__).parent
LAYERS = [
    {"arrays", "shapes", "errors", "skeleton", "geometry", "box"},
    {"lens", "camera_files", "calibration", "camera"},
    {"color", "depth", "registration", "frame"},
    {"crop", "hand_model", "mesh", "hand"},
    {"io"},
    {"runtime"},
    {"hand_tracker", "draw", "viewer", "retargeting", "__init__"},
    {"datasets", "evaluation"},
    {"nn"},
    {"synth"},
    {"train"},
    {"cli", "__main__"},
]
# The front door picks the CUDA backend, and only when asked to.
EXCEPTIONS = {("hand_tracker", "topohand.nn.accelerated"), ("hand_tracker", "topohand.nn.devices")}


def layer(name):
    (index,) = (index for index, names in enumerate(LAYERS) if name in names)
    return index


@pytest.mark.parametrize("path", sorted(PACKAGE.rglob("*.py")), ids=lambda path: path.stem)
def test_imports_run_one_way(path):
    owner = path.relative_to(PACKAGE).with_suffix("").parts[0]
    imported = [
        node.module
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("topohand.")
    ]
    upward = [name for name in imported if layer(name.split(".")[1]) > layer(owner)]
    assert {(owner, name) for name in upward} <= EXCEPTIONS


def test_predicting_imports_no_torch(tmp_path):
    script = (
        "from topohand.cli import main; import sys; main(['demo']); print('torch' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert printed.splitlines()[-1] == "False"


def test_telemetry_is_off_before_onnx_runtime_loads(tmp_path):
    (tmp_path / "onnxruntime.py").write_text("import os; exit(os.getenv('ORT_DISABLE_TELEMETRY'))")
    command = [sys.executable, "-c", "import topohand"]
    assert subprocess.run(command, cwd=tmp_path, env={}, capture_output=True).stderr == b"1\n"


def test_a_missing_extra_is_named():
    script = (
        "import sys; sys.modules['torch'] = None; from topohand.cli import main; main(['train'])"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.returncode == 2
    assert "topohand[train]" in result.stderr
