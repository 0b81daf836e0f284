"""Commands that make and use a final model."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from .. import search as api
from .data import Mpp, SkipBad, slide_progress
from .options import Address, AsJson, FinalFolder, TrackingUri
from .printing import print_json, print_next, print_scores
from .progress import Meter

if TYPE_CHECKING:
    from ..search.rerunning import Final


def rerun(
    config: Annotated[Path, Argument(metavar="CONFIG", help="A file from `histotune export`.")],
    out: Annotated[Path, Option(help="A new folder for the scores, predictions and model.")],
    data: Annotated[Path | None, Option(help="Where the dataset is now, if it has moved.")] = None,
    seeds: Annotated[int, Option(help="How many times to train each split.")] = 3,
    address: Address = None,
    tracking_uri: TrackingUri = None,
) -> None:
    """Train an exported config over several seeds, and score the sealed test part."""
    with Meter("models") as meter:
        finals = api.rerun(
            config, out, data=data, seeds=seeds, address=address, tracking_uri=tracking_uri, on_progress=meter
        )
    for final in finals:
        _print_final(final)
    print_next("predict", finals[0].path, "INPUT", "--out", "predictions.csv")


def evaluate(
    final: FinalFolder,
    data: Annotated[Path, Option(help="The external cohort's dataset.")],
    ids_collide: Annotated[bool, Option("--ids-collide", help="Ids shared with training are a coincidence.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score the frozen model on another cohort."""
    with Meter("models") as meter:
        result = api.evaluate(final, data, ids_collide=ids_collide, on_progress=meter)
    if as_json:
        print_json(result)
        return
    print(f"{data}: {result['items']} {'synthetic ' * result['synthetic']}items of {result['patients']} patients")
    print_scores(result["metrics"], result["intervals"], result["ece_floor"])
    print_next("predict", final, data, "--out", "predictions.csv")


def predict(
    final: FinalFolder,
    source: Annotated[Path, Argument(metavar="INPUT", help="A dataset, slides, feature files or images.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Also draw where the model looked.")] = None,
    slides: Annotated[Path | None, Option(help="The scans behind feature files, to draw heatmaps on.")] = None,
    mpp: Mpp = None,
    weights: Annotated[Path | None, Option(help="Where the encoder's weights are now, if they have moved.")] = None,
    skip_bad: SkipBad = False,
    address: Address = None,
) -> None:
    """Give class probabilities for new slides or images."""
    options = {"mpp": mpp, "weights": weights, "skip_bad": skip_bad, "address": address, "on_note": print}
    with Meter("steps") as meter:
        rows = api.predict(
            final,
            source,
            out,
            heatmaps=heatmaps,
            slides=slides,
            on_progress=meter,
            on_slide=slide_progress(meter),
            **options,
        )
    print(f"Wrote {len(rows)} predictions to {out}.")
    if heatmaps:
        print(f"See where the model looked in {heatmaps / 'index.html'}")


def _print_final(final: "Final") -> None:
    metrics = final.metrics
    print(f"\n{final.path}: an ensemble of {metrics['members']} models{' (synthetic data)' * metrics['synthetic']}")
    for name in metrics["objective"]:
        before = (metrics["trial_validation"] or {}).get(name)
        in_search = "" if before is None else f" (in the search: {before:.4f})"
        print(f"Validation {name}: {metrics['validation'][name]:.4f}{in_search}")
    if "test" in metrics:
        print(f"Test part, {metrics['test_patients']} patients:")
        print_scores(metrics["test"], metrics["test_intervals"], metrics["test_ece_floor"])
    else:
        print("There is no test part. Report the search's corrected estimate, not the validation score.")
    print("\n".join([f"MLflow model: {final.model_uri}"] * bool(final.model_uri) + final.notes))
