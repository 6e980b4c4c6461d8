"""Finds the recordings under a folder, and what none of them reads."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from topohand.errors import InputError
from topohand.io.images import IMAGE_SUFFIXES
from topohand.io.sources.folders import VIDEO_SUFFIXES, images_among, streams_in, unread_in
from topohand.io.sources.names import in_natural_order, visible_in
from topohand.io.sources.source import Source, is_bag
from topohand.io.sources.tum_bop import is_bop, is_tum

_MOST_NAMED = 5
"""Of the files with one suffix."""


def find_recordings(root: Path, ignored: Iterable[Path] = ()) -> tuple[list[Path], list[str]]:
    """The inputs at any depth, and the names of all else. `ignored` are folders of outputs."""
    ignored = {place.resolve() for place in ignored}
    recordings, read = list(_recordings(root, set(ignored), is_inside_one=False)), list[Path]()
    for recording in recordings:
        try:
            read += Source(recording).stream.places
        except InputError:
            # Its own run reports the fault.
            read += [recording, *visible_in(recording)]
    unread = (path for path in unread_in(root, read) if path.resolve() not in ignored)
    return recordings, [path.relative_to(root).as_posix() for path in unread]


def passed_over_note(names: Sequence[str]) -> str:
    """A sentence that counts and names them; empty if there are none."""
    by_suffix = defaultdict(list)
    for name in names:
        by_suffix[Path(name).suffix.lower()].append(name)
    parts = []
    for suffix, alike in by_suffix.items():
        is_crowd = suffix and len(alike) > _MOST_NAMED
        parts += [f"{alike[0]} and {len(alike) - 1} more {suffix}"] if is_crowd else alike
    return f"Passed over {len(names)}: {', '.join(parts)}." if names else ""


def _recordings(place: Path, visited: set[Path], is_inside_one: bool) -> Iterator[Path]:
    """Inside a recording, other folders of images are its masks, infrared and the like."""
    if is_bag(place) or (place.is_file() and place.suffix.lower() in VIDEO_SUFFIXES):
        yield place
    elif place.is_dir() and place.resolve() not in visited:
        visited.add(place.resolve())
        children, streams = in_natural_order(visible_in(place)), streams_in(place)
        is_one = any(streams) or is_tum(place) or is_bop(place)
        inside = [
            recording
            for child in children
            if child not in streams
            for recording in _recordings(child, visited, is_inside_one or is_one)
        ]
        if is_one or (not is_inside_one and _has_frames(children, inside)):
            yield place
        yield from inside


def _has_frames(children: list[Path], recordings: list[Path]) -> bool:
    """Beside recordings, arrays are poses, and an image with a recording's name its thumbnail."""
    images = images_among(children)
    if not recordings:
        return bool(images)
    taken = {name for recording in recordings for name in (recording.stem, recording.name)}
    return any(x.suffix.lower() in IMAGE_SUFFIXES and x.stem not in taken for x in images)
