"""ObMan: rendered colour and depth with MANO's vertices, in metres and OpenGL's axes."""

from functools import partial
from pathlib import Path

import numpy as np

from topohand.camera import Camera
from topohand.datasets.files import find_in, model_corners, reading
from topohand.datasets.records import FROM_OPENGL, Part, Sample, Split
from topohand.io.images import read_color
from topohand.io.safe_pickle import read_pickle

_OBMAN_CAMERA = Camera(480, 480, 128, 128, 256, 256)


def obman(root: Path, part: Part, variant: str) -> Split:
    """Corners need ShapeNetCore.v2, in the download's folder or beside it."""
    metas = find_in(root, f"{variant if variant and part == 'test' else part}/meta")
    frames, folder = sorted(path.stem for path in metas.glob("[!.]*.pkl")), metas.parent
    shapenet = next(
        (x for x in (y / "ShapeNetCore.v2" for y in folder.absolute().parents[:2]) if x.is_dir()),
        None,
    )

    def depth(path: Path, near: float, far: float) -> np.ndarray:
        levels = read_color(path).values[..., 2].astype(np.float32)
        return (near + (levels - 1) / 254 * (far - near)) * (levels > 0)

    def sample(index: int) -> Sample:
        meta, corners = metas / f"{frames[index]}.pkl", None
        with reading(meta):
            stored = read_pickle(meta)
            if shapenet:
                model = (
                    shapenet
                    / stored["class_id"]
                    / stored["sample_id"]
                    / "models/model_normalized.obj"
                )
                pose = np.asarray(stored["affine_transform"])
                corners = (model_corners(model) @ pose[:3, :3].T + pose[:3, 3]) * FROM_OPENGL
            # The two keys are swapped in the download.
            near, far = sorted(float(stored[key]) for key in ("depth_min", "depth_max"))
            return Sample(
                str(meta),
                _OBMAN_CAMERA,
                stored["coords_3d"].reshape(21, 3) * FROM_OPENGL,
                stored["side"] == "left",
                folder / f"rgb/{meta.stem}.jpg",
                partial(depth, folder / f"depth/{meta.stem}.png", near, far),
                vertices=stored["verts_3d"].reshape(778, 3) * FROM_OPENGL,
                corners=corners,
            )

    return Split(len(frames), sample, [metas])
