"""What a rerun adds: scores on the sealed test part, and a t-SNE after figure 5 of the multi-scale paper."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...data_io.atomic_files import read_versioned
from ...data_io.dataset import Dataset
from ...data_io.errors import InputError, counted
from ...data_io.table_file import read_arrow
from ..inference.final_folder import FEATURES_FILE, FINAL_FORMAT, METRICS_FILE
from ..planning.seal_log import times_scored
from ..planning.splits import items_to_test
from ..record.read import Run
from ..record.status import Status
from ..terms import Terms
from .content import Picture, ReportTable, Section, TableRows
from .drawing import canvas, legend, picture, series_style

_FEWEST_POINTS = 4


@dataclass(frozen=True)
class Rerun:
    name: str
    folder: Path
    metrics: dict[str, Any]
    terms: Terms


def read_reruns(final: Path, status: Status) -> list[Rerun]:
    """The one config of a rerun's folder, or each of several."""
    several = sorted(final.glob(f"config-*/{METRICS_FILE}"), key=lambda path: (len(str(path)), path))
    files = [final / METRICS_FILE] if (final / METRICS_FILE).is_file() else several
    if not files:
        raise InputError(f"{final} is not a rerun: it has no {METRICS_FILE}. Give the --out folder of a rerun.")
    reruns = []
    for number, file in enumerate(files, start=1):
        metrics = read_versioned(file, FINAL_FORMAT)
        if status.description.fingerprints.isdisjoint([metrics["fingerprint"], metrics.get("search_fingerprint")]):
            raise InputError(f"{final} was trained on another dataset than {status.path}. Give a rerun of this search.")
        name = _name(metrics, status) or f"config {number} (not from this search)"
        # Format 1 does not state them, and scored as its search did.
        terms = replace(status.terms, **{key: metrics[key] for key in ("level", "positive") if key in metrics})
        reruns.append(Rerun(name, file.parent, metrics, terms))
    return reruns


def rerun_sections(reruns: Sequence[Rerun], run: Run, dataset: Dataset | None) -> Iterator[Section]:
    classes, scorings = run.description.classes, _scorings(reruns, run, dataset)
    if not reruns:
        yield Section(
            "Test scores",
            "No score above comes from a test part. Export the winner, rerun it, and write this report again "
            "with --final and the rerun's folder. That adds its test scores and a t-SNE of its features." + scorings,
        )
        return
    section = _test_section(reruns)
    yield replace(section, text=section.text + scorings)
    pictures = [drawn for rerun in reruns if (drawn := _tsne(rerun, classes))]
    text = "After figure 5 of the multi-scale paper. Good features keep the classes apart."
    yield Section(
        "Features",
        text if pictures else "The rerun's features are too few or too alike for a t-SNE.",
        pictures,
    )


def _scorings(reruns: Sequence[Rerun], run: Run, dataset: Dataset | None) -> str:
    """A sentence to append. The dataset's record also knows of reruns that came after these."""
    counts = [rerun.metrics.get("times_test_scored", 1) for rerun in reruns if "test" in rerun.metrics]
    if dataset and len(test := items_to_test(run.folds)):
        counts.append(times_scored(dataset, test))
    if not counts:
        return ""
    times = max(counts)
    caution = " State that with the score: the best of several is optimistic." if times > 1 else ""
    return f" The test part has been scored {counted(times, 'time')} for this target.{caution}"


def _name(metrics: dict[str, Any], status: Status) -> str | None:
    """A trial's number means nothing without its scores: the config may come from a sibling search."""
    number = metrics["trial"]
    ours = any(trial.number == number and trial.metrics == metrics["trial_validation"] for trial in status.trials)
    return f"trial {number}" if ours else None


def _test_section(reruns: Sequence[Rerun]) -> Section:
    notes = list(dict.fromkeys(note for rerun in reruns for note in rerun.metrics["notes"]))
    if not (tested := [rerun for rerun in reruns if "test" in rerun.metrics]):
        text = "The rerun has no test score. Quote the corrected estimate in the verdict."
        return Section("Test scores", " ".join([text, *notes]))
    rows: TableRows = [
        {"model": rerun.name, "metric": rerun.terms.title(name), "test score": score}
        | dict(zip(("95% low", "95% high"), rerun.metrics["test_intervals"][name], strict=True))
        | {"level": rerun.terms.level}
        for rerun in tested
        for name, score in rerun.metrics["test"].items()
    ]
    first, terms = tested[0].metrics, tested[0].terms
    sentences = [
        f"The rerun's ensemble on the {counted(first['test_patients'], terms.unit)} of the test part, {terms}. "
        "Every other score in this report is a validation score. Perfect calibration would give a test ECE of about "
        f"{first['test_ece_floor']:.3f}."
    ]
    if len(tested) > 1:
        sentences.append("Picking among these models by their test scores makes the pick's score optimistic.")
    return Section("Test scores", " ".join(sentences + notes), tables=[ReportTable("test-scores", rows)])


def _tsne(rerun: Rerun, classes: Sequence[str]) -> Picture | None:
    from sklearn.manifold import TSNE  # Slow to import, and only a rerun needs it.

    table = read_arrow(rerun.folder / FEATURES_FILE)
    labels = np.array(table["label"].to_pylist())
    features = table["embedding"].combine_chunks().values.to_numpy().reshape(len(labels), -1)
    if len(np.unique(features, axis=0)) < _FEWEST_POINTS:
        return None
    start = "pca" if features.shape[1] > 1 else "random"
    points = TSNE(perplexity=min(30, (len(labels) - 1) / 3), init=start, random_state=0).fit_transform(features)
    axes = canvas(4.2 + 0.07 * len(classes))
    entries = {
        name: axes.scatter(*points[labels == name].T, s=18, alpha=0.8, linewidths=0, **series_style(number))
        for number, name in enumerate(classes)
        if name in labels
    }
    axes.set(xticks=[], yticks=[])
    legend(axes, entries, columns=3)
    return picture(
        axes,
        f"t-SNE of the features of {rerun.name}",
        f"{len(labels):,} validation items of one split, which this network did not train on. Distances "
        "between clusters mean little.",
    )
