"""The command that makes a final model."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from .. import search as api
from ..data_io.errors import counted
from ..search import cluster as remote
from ..search.terms import Terms
from .options import (
    Address,
    Cpus,
    Gpus,
    Local,
    OnCluster,
    OwnCode,
    Parallel,
    TrackingUri,
    refuse_beside_cluster,
)
from .printing import print_next, print_scores
from .progress import Meter

if TYPE_CHECKING:
    from ..search.final.rerun import Final


def rerun(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A file from `histotune export`.")],
    out: Annotated[Path, Option(help="A new folder for the scores, predictions and model.")],
    data: Annotated[
        list[Path] | None, Option(help="The dataset to train on. By default the version that was searched.")
    ] = None,
    seeds: Annotated[int, Option(help="How many times to train each split.")] = 3,
    deploy: Annotated[bool, Option("--deploy", help="After the test, also train on all patients.")] = False,
    code: OwnCode = None,
    parallel: Parallel = None,
    cpus: Cpus = None,
    gpus: Gpus = None,
    cluster: OnCluster = None,
    address: Address = None,
    local: Local = False,
    tracking_uri: TrackingUri = None,
) -> None:
    """Train an exported config over several seeds, and score the sealed test part."""
    shared = {
        "data": data,
        "seeds": seeds,
        "deploy": deploy,
        "parallel": parallel,
        "cpus": cpus,
        "gpus": gpus,
        "tracking_uri": tracking_uri,
    }
    if cluster:
        refuse_beside_cluster(address, local)
        remote.rerun(cluster, config, out, **shared, on_line=partial(print, flush=True))
    else:
        with Meter("models") as meter:
            finals = api.rerun(config, out, **shared, address=address, local=local, on_progress=meter)
        for final in finals:
            _print_final(final)
    first = next(folder for folder in (out / "deployment", out / "config-1", out) if folder.exists())
    print_next("predict", first, "INPUT", "--out", "predictions.csv", code=code)


def _print_final(final: "Final") -> None:
    metrics, terms = final.metrics, final.terms
    models = f"an ensemble of {metrics['members']} models" if metrics["members"] > 1 else "one model"
    print(f"\n{final.path}: {models}{' (synthetic data)' if metrics['synthetic'] else ''}, {terms}")
    if not metrics.get("for_deployment"):
        _print_final_scores(metrics, terms)
    if final.model_uri:
        print(f"MLflow model: {final.model_uri}")
    for note in final.notes:
        print(note)


def _print_final_scores(metrics: Mapping[str, Any], terms: Terms) -> None:
    for name in metrics["objective"]:
        before = (metrics["trial_validation"] or {}).get(name)
        in_search = "" if before is None else f" (in the search: {before:.4f})"
        print(f"Validation {terms.title(name)}: {metrics['validation'][name]:.4f}{in_search}")
    if part := next((name for name in ("test", "optimistic") if name in metrics), None):
        title = "Test part" if part == "test" else "Optimistic scores"
        print(f"{title}, {counted(metrics[f'{part}_patients'], terms.unit)}:")
        scores = metrics[part], metrics[f"{part}_intervals"], metrics[f"{part}_ece_floor"]
        print_scores(*scores, terms, metrics.get("threshold"))
        if (times := metrics.get("times_test_scored", 1)) > 1:
            print(f"These patients have now been scored {times} times for this target.")
    else:
        print("There is no test part. Report the search's corrected estimate, not the validation score.")
