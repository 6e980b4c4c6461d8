"""Reads back what the viewer saved."""

from rerun.chunk import RrdReader


def logged(path):
    """For each entity and component in a Rerun file, its values by frame."""
    found = {}
    for chunk in RrdReader(path).stream():
        table = chunk.to_record_batch()
        for name in table.column_names if "frame" in table.column_names else ():
            if ":" in name:
                pairs = zip(table["frame"].to_pylist(), table[name].to_pylist(), strict=True)
                found.setdefault((chunk.entity_path, name), {}).update(pairs)
    return found
