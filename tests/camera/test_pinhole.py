import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from topohand import Camera, InputError
from topohand.images.frame import Frame

CAMERA = Camera(600.5, 601, 320, 241.5, 640, 480)
SIZE = {"width": 640, "height": 480}
PLAIN = SIZE | {"fx": 600.5, "fy": 601, "cx": 320, "cy": 241.5}


def load(path, content, encoding="utf-8"):
    path.write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    return Camera.load(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        SIZE | {"intrinsic_matrix": [600.5, 0, 0, 0, 601, 0, 320, 241.5, 1]},
        SIZE | {"intrinsic_matrix": [600.5, 0.0, 320, 0.0, 601, 241.5, 0.0, 0.0, 1.0]},
        SIZE | {"intrinsic_matrix": [[600.5, 0, 320], [0, 601, 241.5], [0, 0, 1]]},
    ],
)
def test_files_as_people_save_them(tmp_path, content, encoding):
    assert load(tmp_path / "ma caméra.JSON", content, encoding) == CAMERA


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([1, 2], "not a camera"),
        ({"fx": 1, "fy": 1}, "has no cx, cy"),
        (PLAIN | {"fx": 0}, "fx must be above zero"),
        (PLAIN | {"fy": float("nan")}, "fy must be a number"),
        (PLAIN | {"cx": "320,5"}, "cx must be a number"),
        (PLAIN | {"height": None}, "height must be a number"),
        ({"intrinsic_matrix": [1, 2, 3]}, "intrinsic_matrix must be"),
        (PLAIN | {"world_from_camera": np.diag([1, 1, -1, 1]).tolist()}, "rotation"),
        (PLAIN | {"world_from_camera": np.diag([2, 2, 2, 1]).tolist()}, "rotation"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"camera\.json: .*{cause}"):
        load(tmp_path / "camera.json", content)


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=16) | st.dictionaries(st.text(max_size=2), inner),
)


@given(st.sampled_from([*PLAIN, "intrinsic_matrix", "world_from_camera"]), ANYTHING)
def test_any_value_gives_a_camera_or_a_clean_error(tmp_path_factory, key, value):
    try:
        outcome = load(tmp_path_factory.getbasetemp() / "fuzzed.json", PLAIN | {key: value}).fx > 0
    except InputError as error:
        outcome = "fuzzed.json" in str(error)
    assert outcome


def test_projection():
    assert CAMERA.project(np.array([0.2, -0.1, 2])) == pytest.approx([380.05, 211.45])


@pytest.mark.parametrize(
    "size",
    [
        (800, 600),
        (848, 636),
        (480, 360),
        (480, 640),
        (848, 480),
        (640, 360),
        (1280, 720),
        (300, 200),
    ],
)
@pytest.mark.parametrize("centre", [(319.5, 239.5), (326, 234)])
def test_four_numbers_are_refused_for_images_of_another_size(centre, size):
    with pytest.raises(InputError, match="another image size"):
        Camera(600, 600, *centre).check_image(*size[::-1])


@pytest.mark.parametrize(
    ("centre", "size"),
    [
        ((345, 262), (640, 480)),
        ((300, 215), (640, 480)),
        ((367.2, 248.4), (752, 480)),
        ((609.6, 172.9), (1242, 375)),
        ((660, 395), (1280, 720)),
        ((239.5, 319.5), (480, 640)),
        ((119.5, 139.5), (440, 380)),
        ((319.5, 59.5), (640, 300)),
    ],
)
def test_four_numbers_pass_for_a_real_lens_or_a_crop(centre, size):
    depth = np.zeros(size[::-1], np.uint16)
    assert Frame.checked(None, depth, Camera(600, 600, *centre)).camera.cx == centre[0]
