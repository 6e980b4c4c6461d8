"""Results as a Parquet table, with the rows and the nesting that JSON Lines has."""

from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from topohand.errors import needs_extra
from topohand.io.results.schema import ROW, Field, Record, Records, RowDict

with needs_extra("parquet"):
    import pyarrow as pa
    import pyarrow.parquet as pq

_ROWS_AT_ONCE, _GROUP_BYTES = 16, 4_000_000


def _arrow_type(field: Field | Record | Records) -> pa.DataType:
    if isinstance(field, Records):
        return pa.list_(_arrow_type(field.each))
    if isinstance(field, Record):
        return pa.struct({name: _arrow_type(member) for name, member in field.fields.items()})
    # Not every reader of Parquet knows unsigned numbers.
    item = pa.from_numpy_dtype("i4" if field.dtype == "u2" else field.dtype)
    return reduce(lambda inner, _: pa.list_(inner), field.shape, item)


_SCHEMA = pa.schema([*_arrow_type(ROW), ("format_version", pa.int32())])


def write_parquet(file: BinaryIO, rows: Iterable[RowDict]) -> None:
    rows = iter(rows)
    batches = (
        pa.RecordBatch.from_pylist(some, _SCHEMA)
        for some in iter(lambda: list(islice(rows, _ROWS_AT_ONCE)), [])
    )
    with pq.ParquetWriter(file, _SCHEMA, compression="zstd") as writer:
        for first in batches:
            group = [first, *islice(batches, _GROUP_BYTES // max(first.nbytes, 20_000))]
            writer.write_table(pa.Table.from_batches(group))


def read_parquet(path: Path) -> Iterator[RowDict]:
    with path.open("rb") as file:
        for batch in pq.ParquetFile(file).iter_batches(_ROWS_AT_ONCE):
            yield from batch.to_pylist()
