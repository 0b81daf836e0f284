"""Small Arrow tables as files."""

from pathlib import Path

import pyarrow as pa


def table_bytes(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def read_arrow(path: Path) -> pa.Table:
    return pa.ipc.open_file(path.read_bytes()).read_all()
