"""Parses a calibration file, whichever of the usual syntaxes it has, into names and values."""

import csv
import io
import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from topohand.errors import InputError, decoding

_LARGEST_FILE = 2_000_000
_EXPECTED = "expected a calibration as JSON, YAML, TOML, XML, NPZ, RealSense's CSV or a text matrix"
BARE_MATRIX = "matrix"
"""The name that the numbers of a file without names go under."""


def read_entries(path: Path) -> dict[str, Any]:
    """Raises `InputError` with the cause alone; the caller names the file."""
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read the file ({error.strerror}); check the path") from error
    if len(data) > _LARGEST_FILE:
        raise InputError(f"over {_LARGEST_FILE // 10**6} MB, which is too large; {_EXPECTED}")
    if path.suffix.lower() == ".npz":
        with decoding("arrays saved by numpy.savez"):
            return _from_npz(data)
    try:
        lines = data.decode(json.detect_encoding(data), "replace").splitlines()
        content = _parse("\n".join(lines).strip())
    except (ValueError, SyntaxError, RecursionError, csv.Error) as error:
        cause = " ".join(str(error).split())[:120]
        raise InputError(f"cannot be parsed ({cause}); {_EXPECTED}") from error
    if not isinstance(content, dict):
        raise InputError(f"not a camera; {_EXPECTED}")
    return content


def _parse(text: str) -> object:
    if text.startswith("{"):
        return json.loads(text)
    if text.startswith("<"):
        return _from_xml(ElementTree.fromstring(text))
    if re.fullmatch(r'[-+.eE\d\s,;"\[\]]+', bare := re.sub(r"#.*|^sep=.", "", text)):
        # A spreadsheet that writes decimal commas parts its cells with semicolons.
        bare = bare.replace(",", ".") if ";" in bare and "[" not in bare else bare
        return {BARE_MATRIX: re.findall(r"[-+.eE\d]+", bare)}
    if heading := re.search(r'Resolution x"?([,;\t])', text):
        rows = csv.reader(text.splitlines(), delimiter=heading[1])
        return {row[0]: row[1].replace(",", ".") for row in rows if len(row) > 1}
    if re.search(r"^\[[A-Za-z].*\]\s*\n *\w+ *=", text, re.MULTILINE):
        import tomllib

        return tomllib.loads(text)
    return _from_yaml(text)


def _from_npz(data: bytes) -> dict[str, Any]:
    """Large arrays, such as rectification maps, are left unread."""
    with np.load(io.BytesIO(data)) as arrays:
        members = zip(arrays.files, arrays.zip.infolist(), strict=True)
        return {name: arrays[name].tolist() for name, info in members if info.file_size < 1000}


def _from_xml(element: ElementTree.Element) -> object:
    return {child.tag: _from_xml(child) for child in element} or element.text


def _from_yaml(text: str) -> object:
    import yaml

    # OpenCV's header is not valid YAML. The base loader builds nothing but text, lists and maps,
    # whatever the tags say. A dump of a ROS topic may hold many messages.
    try:
        return next(yaml.load_all(re.sub(r"^%YAML.*", "", text), yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        raise ValueError(error) from error
