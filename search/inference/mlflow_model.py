"""The files that let MLflow load a model folder."""

from importlib.metadata import version
from pathlib import Path

from ..privacy import keep_private


def mark_as_mlflow_model(folder: Path) -> None:
    keep_private()
    import mlflow.pyfunc
    from mlflow.models import Model

    model = Model()
    mlflow.pyfunc.add_to_model(model, loader_module="histotune.search.pyfunc")
    model.save(folder / "MLmodel")
    (folder / "requirements.txt").write_text(f"histotune=={version('histotune')}\n", encoding="utf-8")
