"""Results as a Parquet table, with the rows and the nesting that JSON Lines has."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from topohand.errors import needs_extra
from topohand.io.atomic import atomic_write
from topohand.io.results.schema import RowDict

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROWS_AT_ONCE, _GROUP_BYTES = 16, 4_000_000
_NUMBER = pa.float32()
_VECTOR = pa.list_(_NUMBER)
_MATRIX = pa.list_(_VECTOR)
_MESH = {
    "vertices": _MATRIX,
    "faces": pa.list_(pa.list_(pa.int32())),
    **dict.fromkeys(("pose", "shape", "translation", "bone_lengths"), _VECTOR),
    "scale": _NUMBER,
}
_HELD_OBJECT = {
    **dict.fromkeys(("corners", "pixels", "pose"), _MATRIX),
    "size": _VECTOR,
    "score": _NUMBER,
    "name": pa.string(),
}
_HAND = {
    "id": pa.int64(),
    "side": pa.string(),
    "score": _NUMBER,
    "joints": _MATRIX,
    "pixels": _MATRIX,
    "uncertainty": _VECTOR,
    "wrist_pose": _MATRIX,
    "mesh": pa.struct(_MESH),
    "held_object": pa.struct(_HELD_OBJECT),
}
_SCHEMA = pa.schema(
    {
        "frame": pa.int64(),
        "source": pa.string(),
        "time": pa.float64(),
        "camera": pa.string(),
        "hands": pa.list_(pa.struct(_HAND)),
        "format_version": pa.int32(),
    }
)


def write_parquet(path: Path, rows: Iterable[RowDict]) -> None:
    rows = iter(rows)
    batches = (
        pa.RecordBatch.from_pylist(some, _SCHEMA)
        for some in iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    )
    with atomic_write(path) as file, pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        for first in batches:
            group = [first, *islice(batches, _GROUP_BYTES // max(first.nbytes, 20_000))]
            writer.write_table(pa.Table.from_batches(group))


def read_parquet(path: Path) -> Iterator[RowDict]:
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(_ROWS_AT_ONCE):
            yield from batch.to_pylist()
