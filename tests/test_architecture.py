import ast
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import topohand

PACKAGE = Path(topohand.__file__).parent
LAYERS = [
    {"errors", "arrays"},
    {"geometry"},
    {"camera"},
    {"images"},
    {"hand_model", "hand"},
    {"draw", "retargeting"},
    {"io"},
    {"runtime"},
    {"tracker", "rig_tracker", "viewer"},
    {"pipeline", "calibrate"},
    {"__init__"},
    {"datasets", "evaluation"},
    {"nn"},
    {"synth"},
    {"train"},
    {"cli", "__main__"},
]
# The tracker picks the CUDA backend, and only when asked to.
EXCEPTIONS = {("tracker", "topohand.nn.cuda")}
MOST_MODULES = 14


def layer(module):
    """What is in no layer, such as `topohand.Camera`, comes from the package's `__init__`."""
    top = f"{module}.".split(".")[1]
    is_module = (PACKAGE / top).is_dir() or (PACKAGE / f"{top}.py").exists()
    name = top if top and is_module else "__init__"
    (index,) = (index for index, names in enumerate(LAYERS) if name in names)
    return index


def own_imports(code):
    found = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module == "topohand":
            found += [f"topohand.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import would escape this test"
            found.append(node.module)
    return [name for name in found if name.split(".")[0] == "topohand"]


def upward_imports(owner, code):
    return {(owner, name) for name in own_imports(code) if layer(name) > layer(f"topohand.{owner}")}


@pytest.mark.parametrize(
    "path", sorted(x.relative_to(PACKAGE) for x in PACKAGE.rglob("*.py")), ids=str
)
def test_imports_run_one_way(path):
    owner = path.with_suffix("").parts[0]
    assert upward_imports(owner, (PACKAGE / path).read_text()) <= EXCEPTIONS


@pytest.mark.parametrize(
    "code",
    [
        "from topohand.runtime.networks import Network",
        "from topohand import draw",
        "from topohand import Camera",
        "import topohand.nn",
        "import topohand",
    ],
)
def test_every_form_of_upward_import_is_caught(code):
    assert upward_imports("geometry", code)


def test_no_folder_is_crowded():
    counts = Counter(x.parent for x in PACKAGE.rglob("*.py") if x.name != "__init__.py")
    assert [folder for folder, count in counts.items() if count > MOST_MODULES] == []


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


def test_no_test_file_imports_another():
    """What tests share belongs in `tests/support`."""
    importing = re.compile(r"^\s*(from|import) tests\b.*\btest_", re.MULTILINE)
    files = Path(__file__).parent.rglob("*.py")
    assert [file.name for file in files if importing.search(file.read_text())] == []
