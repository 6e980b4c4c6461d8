"""Files of predictions and labels, as people save them and as they break."""

import json

import numpy as np
import pytest

from topohand import InputError
from topohand.datasets.records import Poses
from topohand.datasets.registry import Dataset
from topohand.evaluation.protocol import Labels, read_method

MILLIMETRES = np.random.default_rng(0).normal(500, 50, (12, 63)).round(3)
SHUFFLED = [3, 11, 0, 7, 1, 10, 2, 9, 4, 8, 6, 5]
FPHA = Dataset("fpha")


def text(name="", separator=" ", rows=range(12), values=MILLIMETRES):
    lead = [name] * bool(name)
    lines = [[x.format(row, row + 1) for x in lead] + [*map(str, values[row])] for row in rows]
    return "".join(separator.join(cells) + "\n" for cells in lines)


def error_mm(folder, predictions, labels=None, dataset=FPHA):
    (folder / "labels").write_text(labels or text())
    (folder / "mine").write_bytes(predictions.encode())
    truth = Labels.read(dataset, [folder / "labels"])
    method = read_method(dataset, folder / "mine", truth)
    return method.metrics(dataset, truth)["mean_error_mm"]


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + text().replace("\n", " \r\r\n\r\n"),
        text().replace("\n", "\r"),
        text(separator=", "),
        text(separator=";").replace("\n", ";;\n") + ";;;\n",
        text(separator=";").replace(".", ","),
        text("{0}", "\t").replace(".", ","),
        text("image_{0}.png", ";").replace(".", ",").replace(",png", ".png"),
        "".join(f'"{line}"\n' for line in text("{0}", '","').splitlines()),
        "My results\n# epoch 40\nframe,"
        + ",".join(f"x{n}" for n in range(63))
        + "\n"
        + text("{0}", ","),
        "," + ",".join(map(str, range(63))) + "\n" + text("{0}", ","),
    ],
    ids=lambda saved: repr(saved[:20]),
)
def test_text_as_people_save_it(tmp_path, saved):
    assert error_mm(tmp_path, saved) == 0


@pytest.mark.parametrize(
    ("name", "labelled"),
    [
        ("{0}", "{0}"),
        ("{0}", ""),
        ("{1}", "{0}"),
        ("{0:.6e}", ""),
        ("{0}", "seq/image_{0}.png"),
        ("image_{1:04d}.png", ""),
        ("C:\\data\\S{0}\\Depth_{1}.PNG", "s{0}/depth_{1}.png"),
    ],
)
def test_rows_are_matched_by_their_names(tmp_path, name, labelled):
    assert error_mm(tmp_path, text(name, rows=SHUFFLED), text(labelled)) == 0
    if labelled:
        assert error_mm(tmp_path, text(), text(labelled, rows=SHUFFLED)) == 0


def test_names_are_matched_with_the_downloads_images(download, tmp_path):
    dataset = Dataset.parse(download("icvl"))
    lines = [(dataset.root / f"Testing/test_seq_{n}.txt").read_text() for n in (2, 1)]
    (path := tmp_path / "mine.txt").write_text("".join(lines))
    labels = Labels.read(dataset)
    assert read_method(dataset, path, labels).poses.joints == pytest.approx(labels.poses.joints)
    path.write_text("".join(lines).replace("test_seq_2", "other"))
    with pytest.raises(InputError, match="no frame is named other/"):
        read_method(dataset, path, labels)


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (text(rows=range(11)), "11 frames, but the labels have 12"),
        (text().replace("\n", " 1 2 3\n", 1), "row 1 has 66 values"),
        (text(rows=[0]) + text("{0}", rows=range(1, 12)), "row 2 has 64 values"),
        (text().replace("\n", " 0.9\n"), "no frame is named"),
        (text("{0}", rows=[0, *range(11)]), "several rows named 0"),
        (text("{0}0"), "no frame is named"),
        (text("{0}", ",").replace(str(MILLIMETRES[4, 7]), ""), "row 5 has an empty cell"),
        (text().replace(str(MILLIMETRES[4, 7]), "nan"), "no joints for frame 4"),
        (text().replace(str(MILLIMETRES[4, 7]), "x"), "damaged"),
        (text(values=MILLIMETRES / 1000), "0.001 times as large"),
    ],
    ids=lambda x: x[:20],
)
def test_text_that_could_be_misread_is_refused(tmp_path, saved, cause):
    with pytest.raises(InputError, match=f"mine: .*{cause}"):
        error_mm(tmp_path, saved)


def test_dexycb_indices_are_whole_and_given_once(tmp_path):
    for saved, cause in ((text("{0}.5"), "outside"), (text("{0}") * 2, "several rows")):
        with pytest.raises(InputError, match=cause):
            error_mm(tmp_path, saved, text("{0}"), Dataset("dexycb"))


def test_json_lists_as_people_save_them_and_as_they_break(tmp_path):
    joints, dataset = MILLIMETRES.reshape(12, 21, 3) / 1000, Dataset("freihand")

    def read(content):
        (tmp_path / "pred.json").write_text(content)
        return read_method(dataset, tmp_path / "pred.json", Labels(Poses(joints))).poses.joints

    assert read("\ufeff" + json.dumps([joints.tolist(), []], indent=1)) == pytest.approx(joints)
    assert read(json.dumps(joints.reshape(12, 63).tolist())) == pytest.approx(joints)
    for wrong, cause in ((joints.mT, "x, y, z last"), (1000 * joints, "times as large")):
        with pytest.raises(InputError, match=cause):
            read(json.dumps(wrong.tolist()))
