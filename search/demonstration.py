"""The whole journey on a synthetic cohort."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Literal

from ..data_io.dataset import Dataset
from ..data_io.errors import InputError
from ..data_io.ingest import ingest_features, ingest_images
from ..data_io.synthetic import write_synthetic_features, write_synthetic_images
from .final.export import export
from .patching import environment
from .record.status import Status
from .study.run import Update, search

_DEMOS = {
    "mil": (write_synthetic_features, ingest_features, "mil-quick", ["trials=16"]),
    "multiscale": (
        write_synthetic_images,
        ingest_images,
        "multiscale-quick",
        [
            "trials=4",
            "evaluation.splits=1",
            "model.backbone=test_resnet",
            "model.weights=random",
            "model.trainable_stages=all",
            "model.image_size=32",
            "training.epochs=12",
            "training.learning_rate={log_uniform: [1e-3, 1e-2]}",
        ],
    ),
}


def demo(
    out: Path | str,
    task: Literal["mil", "multiscale"] = "mil",
    *,
    local: bool = False,
    on_update: Callable[[Update], None] | None = None,
) -> tuple[Status, Path]:
    """Generate, ingest, search and export below `out`, with no download. Returns the search and the export."""
    write_files, ingest, space, overrides = _DEMOS[task]
    out, name = Path(out), f"synthetic-{task}"
    data, run, best = out / "data" / name, out / "runs" / name, out / f"best-{task}.yaml"
    if not data.exists():
        with tempfile.TemporaryDirectory() as scratch:
            files = write_files(Path(scratch, "files"))
            ingest(files.source, data, labels=files.labels, synthetic=True)
    elif not Dataset(data).synthetic:
        raise InputError(f"{data} is not the demo's dataset. Choose another --out.")
    # The default store, whatever MLFLOW_TRACKING_URI says: a demo does not belong on a lab's server.
    with environment(MLFLOW_TRACKING_URI=""):
        result = search(space, data, run, overrides=overrides, local=local, on_update=on_update)
    export(run, best)
    return result, best
