"""Reads a calibration's distortion. What looks like distortion is either read or refused."""

import math
import re
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from topohand.camera.calibration_values import Entries, number, numbers
from topohand.errors import InputError

_LISTS = (
    *("distortion", "d", "dist", "coeffs", "coefficients", "distcoeffs", "distcoefs"),
    *("distortioncoefficients", "distortioncoeffs", "distortionparameters"),
)
_OTHER_LIST = re.compile(r"(?<!un)dist(?!ance)|coef|^kc|^d(\d|[lr]|left|right|rgb|color|again)$")
"""OpenCV leaves the names to the file's author: D1, camera_distortion, left_dist."""
_NOT_OURS = re.compile(r"err|std|depth")
_RADIAL = ("radial", "radialdistortion", "radialcoeffs")
_TANGENTIAL = ("tangential", "tangentialdistortion", "tangentialcoeffs")
_ORDER = ("k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6")
_FISHEYE_ORDER = ("k1", "k2", "k3", "k4")
_TERM = re.compile(r"[kpsd]\d|tau[xy]|xi")

_MODEL_KEYS = ("distortionmodel", "distortiontype", "distmodel", "lensmodel", "distorsion")
_LOOSE_MODEL_KEYS = ("model", "cameramodel", "modeltype", "projectiontype", "lens", "type")
"""These may also name the make of the camera."""
# The first that matches holds. RealSense also numbers its models.
_MODELS = {
    "other": r"theta|^fov|omni|spher|equirect|prism|division|fisheye6|^(3|ds|e?ucm|mei)$",
    "fisheye": r"fisheye|equi|kannala|^(5|kb\d?)$",
    "none": r"none$|^0$",
    "ordinary": r"plumb|rational|brown|radtan|radial|opencv|pinhole|perspective|^[124]$",
}
_FLAGS = dict.fromkeys(("true", "yes", "on", "1"), True)
_FLAGS |= dict.fromkeys(("false", "no", "off", "0"), False)


def lens_fields(entries: Entries) -> dict[str, Any]:
    """`Camera`'s `distortion` and `fisheye`."""
    models = _models(entries)
    lists = _lists(entries)
    is_fisheye = "fisheye" in models or _is_flagged(entries) or any("fisheye" in x for x in lists)
    if terms := _terms(entries, _FISHEYE_ORDER if is_fisheye else _ORDER):
        lists["k1 and so on"] = terms
    first, *others = [*lists.values()] or [[]]
    if any(x != y for values in others for x, y in zip_longest(values, first, fillvalue=0)):
        raise InputError(f"has several distortions ({', '.join(lists)}); keep one of them")
    if model := models.get("other") or (lists and (models.get("unknown") or models.get("none"))):
        raise InputError(
            f"has the lens model {model!r}, which its distortion cannot be read in; calibrate it "
            "with one of OpenCV's two"
        )
    if not lists and (stray := next((x for x in entries if _is_like_one(x, entries[x])), None)):
        raise InputError(f"{stray} may be the lens's distortion; name it distortion, or remove it")
    return {"distortion": first, "fisheye": is_fisheye}


def _models(entries: Entries) -> dict[str, str]:
    """Each kind of model that the file names, with its words for it."""
    found = {}
    for key in (*_MODEL_KEYS, *_LOOSE_MODEL_KEYS):
        if isinstance(value := entries.get(key), str | int):
            text = str(value).lower()
            kind = next((x for x, pattern in _MODELS.items() if re.search(pattern, text)), None)
            if kind or key in _MODEL_KEYS:
                found[kind or "unknown"] = str(value)
    return found


def _is_flagged(entries: Entries) -> bool:
    for name in ("fisheye", "isfisheye", "usefisheye", "fisheyemodel"):
        value = entries.get(name, False)
        flag = _FLAGS.get(str(value).lower()) if isinstance(value, str | int) else None
        if flag is None:
            raise InputError(f"{name} must be true or false")
        if flag:
            return True
    return False


def _lists(entries: Entries) -> dict[str, list[float]]:
    """Those with anything but zeros. A usual name is trusted over those that only resemble one."""
    names = [name for name in _LISTS if name in entries] or [
        name
        for name, value in entries.items()
        if _OTHER_LIST.search(name)
        and name not in (*_MODEL_KEYS, *_RADIAL, *_TANGENTIAL)
        and not (_NOT_OURS.search(name) or _is_single(value))
        and len(numbers(value)) != 9
    ]
    return {name: values for name in names if any(values := numbers(entries[name]))}


def _terms(entries: Entries, order: tuple[str, ...]) -> list[Any]:
    """From coefficients that have names of their own, or lie in a list for each kind."""
    # K1 and P1 may also be a stereo pair's matrices.
    terms = {x: number(value) for x, value in entries.items() if _TERM.fullmatch(x)}
    terms = {name: value for name, value in terms.items() if _is_single(value)}
    for letter, names in (("k", _RADIAL), ("p", _TANGENTIAL)):
        for name in names:
            terms |= {f"{letter}{i}": x for i, x in enumerate(numbers(entries.get(name)), 1)}
    if stray := [name for name, value in terms.items() if value and name not in order]:
        raise InputError(
            f"has the distortion terms {', '.join(stray)}; calibrate it with {', '.join(order)}"
        )
    return [terms.get(name, 0.0) for name in order] if any(terms.values()) else []


def _is_single(value: object) -> bool:
    return not isinstance(value, Mapping | list) and len(numbers(value)) == 1


def _is_like_one(name: str, value: object) -> bool:
    """By its length and size. Four numbers may also be a quaternion or a rectangle."""
    values = numbers(value)
    if _NOT_OURS.search(name) or not any(x % 1 > 0 for x in values):
        return False
    if len(values) == 4:
        return max(map(abs, values)) < 1 and abs(math.hypot(*values) - 1) > 0.02
    return len(values) in (5, 8, 14) or (len(values) == 1 and bool(_OTHER_LIST.search(name)))
