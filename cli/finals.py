"""Commands that use a final model."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from .. import search as api
from ..data_io.errors import counted, item_noun
from ..search.terms import Terms
from .data import Mpp, PatientPattern, SkipBad, slide_progress
from .options import Address, AsJson, FinalFolder, Local, OwnCode, TargetClasses, TargetColumn
from .printing import print_json, print_next, print_scores
from .progress import Meter

SameEncoder = Annotated[bool, Option("--same-encoder", help="Accept features that look like another encoder's.")]


def evaluate(
    final: FinalFolder,
    data: Annotated[Path, Option(help="The external cohort's dataset.")],
    target: TargetColumn = None,
    classes: TargetClasses = None,
    ids_collide: Annotated[bool, Option("--ids-collide", help="Ids shared with training are a coincidence.")] = False,
    same_encoder: SameEncoder = False,
    code: OwnCode = None,
    as_json: AsJson = False,
) -> None:
    """Score the frozen model on another cohort."""
    with Meter("steps") as meter:
        result = api.evaluate(
            final,
            data,
            target=target,
            classes=classes,
            ids_collide=ids_collide,
            same_encoder=same_encoder,
            on_progress=meter,
        )
    if as_json:
        print_json(result)
        return
    terms = Terms(result["level"], result["positive"], result["patients_known"], item_noun(result["kind"]))
    items = counted(result["items"], f"synthetic {terms.item}" if result["synthetic"] else terms.item)
    patients = f" of {counted(result['patients'], 'patient')}" if terms.patients_known else ""
    print(f"{data}: {items}{patients}, {terms}")
    print(f"The labels are from the column {result['target']}.")
    print_scores(result["metrics"], result["intervals"], result["ece_floor"], terms, result["threshold"])
    if not terms.patients_known:
        print(f"Patients are not known, so the intervals take each {terms.item} for another patient's.")
    if (familiar := result["patients_from_training_sites"]) is None:
        print(f"Without sites on both sides, it is unknown whether these {terms.unit}s come from training hospitals.")
    else:
        print(f"{familiar:,} of {counted(result['patients'], terms.unit)} come from hospitals that trained the model.")
        if unknown := result["patients_of_unknown_site"]:
            print(f"So may {unknown:,} more, whose hospital is unknown.")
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
    patient_pattern: PatientPattern = None,
    same_encoder: SameEncoder = False,
    code: OwnCode = None,
    address: Address = None,
    local: Local = False,
) -> None:
    """Give class probabilities for new slides or images."""
    from ..search.inference.predict import patients_file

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
            patient_pattern=patient_pattern,
            same_encoder=same_encoder,
            on_progress=meter,
            on_slide=slide_progress(meter),
            **options,
        )
    print(f"Wrote {counted(len(rows), 'prediction')} to {out}.")
    if patients := {row["patient"] for row in rows if "patient" in row}:
        print(f"Wrote the mean for each of {counted(len(patients), 'patient')} to {patients_file(out)}.")
    if heatmaps:
        print(f"See where the model looked in {heatmaps / 'index.html'}")
