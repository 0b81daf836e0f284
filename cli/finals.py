"""Commands that use a final model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import search as api
from .data import Mpp, SkipBad, slide_progress
from .options import Address, AsJson, FinalFolder, Local, OwnCode
from .printing import print_json, print_next, print_scores
from .progress import Meter


def evaluate(
    final: FinalFolder,
    data: Annotated[Path, Option(help="The external cohort's dataset.")],
    ids_collide: Annotated[bool, Option("--ids-collide", help="Ids shared with training are a coincidence.")] = False,
    code: OwnCode = None,
    as_json: AsJson = False,
) -> None:
    """Score the frozen model on another cohort."""
    with Meter("steps") as meter:
        result = api.evaluate(final, data, ids_collide=ids_collide, on_progress=meter)
    if as_json:
        print_json(result)
        return
    print(
        f"{data}: {result['items']} {'synthetic ' if result['synthetic'] else ''}items of {result['patients']} patients"
    )
    print_scores(result["metrics"], result["intervals"], result["ece_floor"])
    print_next("predict", final, data, "--out", "predictions.csv", code=code)


def predict(
    final: FinalFolder,
    source: Annotated[Path, Argument(metavar="INPUT", help="A dataset, slides, feature files or images.")],
    out: Annotated[Path, Option(help="The CSV file to write.")],
    heatmaps: Annotated[Path | None, Option(metavar="DIR", help="Also draw where the model looked.")] = None,
    slides: Annotated[Path | None, Option(help="The scans behind feature files, to draw heatmaps on.")] = None,
    mpp: Mpp = None,
    weights: Annotated[Path | None, Option(help="Where the encoder's weights are now, if they have moved.")] = None,
    skip_bad: SkipBad = False,
    code: OwnCode = None,
    address: Address = None,
    local: Local = False,
) -> None:
    """Give class probabilities for new slides or images."""
    options = {
        "mpp": mpp,
        "weights": weights,
        "skip_bad": skip_bad,
        "address": address,
        "local": local,
        "on_note": print,
    }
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
