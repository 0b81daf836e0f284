"""Small Arrow tables as files, and the columns of an item table."""

from pathlib import Path

import pyarrow as pa


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def read_arrow(path: Path) -> pa.Table:
    return pa.ipc.open_file(path.read_bytes()).read_all()


def fold_columns(items: pa.Table) -> list[list[str | None]]:
    """Each item's side, for each provided fold."""
    return [items[name].to_pylist() for name in items.column_names if name.startswith("fold_")]
