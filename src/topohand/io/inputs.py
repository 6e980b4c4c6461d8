"""Works out which depth pictures, and which camera file, a path stands for."""

import re
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from topohand.camera import Camera
from topohand.errors import InputError
from topohand.io.pictures import FORMATS


@dataclass(frozen=True)
class Input:
    path: Path
    depth_pictures: list[Path]
    """In natural order."""
    camera_file: Path | None
    protected: frozenset[Path]
    """Resolved files and folders that outputs must stay out of."""

    @classmethod
    def find(
        cls, path: Path, depth: Path | None = None, camera_file: Path | None = None
    ) -> "Input":
        """`path` is a picture, a folder of them, or a folder with `depth/` and `camera.json`.

        `depth` and `camera_file` take the place of what `path` holds.
        """
        source = depth or path
        for given in (path, source):
            if not given.exists():
                raise InputError(f"{given}: no such file or folder; check the path")
        if (source / "depth").is_dir():
            source = source / "depth"
        elif (source / "color").is_dir():
            raise InputError(f"{source}: has color/ but no depth/, and topohand needs depth")
        pictures = _pictures_in(source) if source.is_dir() else [source]
        own_camera = path / "camera.json"
        camera_file = camera_file or (own_camera if own_camera.is_file() else None)
        protected = filter(None, (path, source, own_camera, camera_file, *pictures))
        return cls(path, pictures, camera_file, frozenset(place.resolve() for place in protected))

    def camera(self) -> Camera:
        if self.camera_file is None:
            raise InputError(
                f"{self.path}: depth needs a camera; add --camera FILE or --camera fx,fy,cx,cy"
            )
        return Camera.load(self.camera_file)


def _pictures_in(folder: Path) -> list[Path]:
    pictures = [
        path
        for path in folder.iterdir()
        if path.suffix.lower() in FORMATS and not path.name.startswith(".") and not path.is_dir()
    ]
    if not pictures:
        raise InputError(f"{folder}: holds no pictures; give a folder of PNG or TIFF depth")
    return sorted(pictures, key=_natural_order)


def _natural_order(path: Path) -> tuple[list[str | Decimal], str]:
    """Puts 2 before 10, and the timestamp 1.25 before 1.5."""
    parts: list = re.split(r"([0-9]+(?:\.[0-9]+)?)", path.stem.casefold())
    parts[1::2] = map(Decimal, parts[1::2])
    return parts, path.name
