"""Finding, and if need be creating, the MLflow store that a run reports to."""

import os
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from filelock import FileLock

from ...data_io.errors import InputError
from ...data_io.sqlite_files import sqlite_uri
from ..privacy import keep_private

DATABASE_FILE = "mlflow.db"
ARTIFACTS_FOLDER = "mlflow-artifacts"
_SCHEMES = ("http", "https", "sqlite", "postgresql", "mysql", "mssql", "databricks")


def chosen_tracking_uri(option: str | None) -> str | None:
    """The store that the user named, or None for the one beside the run folder."""
    uri = option or os.environ.get("MLFLOW_TRACKING_URI") or None
    if uri and (urlsplit(uri).scheme or uri).split("+")[0] not in _SCHEMES:
        raise InputError(
            f"The tracking URI {uri!r} names no server or database. Use http://HOST:PORT or sqlite:///FILE."
        )
    return uri


class MlflowStore:
    """`uri`, or else `mlflow.db` in `folder`. Artifacts go to `folder` unless a server keeps them."""

    def __init__(self, uri: str | None, folder: Path) -> None:
        keep_private()
        # MLflow's own retries wait minutes for a server that is down, and can create a run twice.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        from mlflow import MlflowClient

        if uri is None:
            _create_database(folder / DATABASE_FILE)
        self.uri = uri or sqlite_uri(folder / DATABASE_FILE)
        self.client: MlflowClient = MlflowClient(self.uri)
        self._artifacts = None if self.uri.startswith(("http", "databricks")) else folder / ARTIFACTS_FOLDER

    def experiment(self, dataset_name: str, fingerprint: str, synthetic: bool) -> str:
        """The id of the dataset's experiment."""
        name = f"{dataset_name} ({'synthetic, ' if synthetic else ''}{fingerprint[:8]})"
        if experiment := self.client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                self.client.restore_experiment(experiment.experiment_id)
            return experiment.experiment_id
        # Without this tag the UI opens on its tracing pages, which are empty.
        tags = {"mlflow.experimentKind": "custom_model_development"}
        return self.client.create_experiment(name, self._artifacts and self._artifacts.as_uri(), tags)


def _create_database(database: Path) -> None:
    """Built aside and renamed: MLflow cannot recover from an interrupted or concurrent first migration."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with FileLock(database.with_name(f".{database.name}.lock")):
        if database.exists():
            return
        with tempfile.TemporaryDirectory(prefix=".mlflow-", dir=database.parent) as aside:
            fresh = Path(aside, database.name)
            SqlAlchemyStore(sqlite_uri(fresh), (database.parent / ARTIFACTS_FOLDER).as_uri()).engine.dispose()
            fresh.replace(database)
