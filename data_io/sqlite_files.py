"""SQLite files as the libraries that store in them want them named."""

from pathlib import Path


def sqlite_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=str(database)).render_as_string()
