"""The facts and the few numbers that open a report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data_io.errors import counted, listing
from ..record.read import Run
from ..record.status import Status


@dataclass(frozen=True)
class KeyNumber:
    title: str
    value: str
    detail: str
    warning: bool = False


def facts(run: Run, status: Status) -> list[str]:
    about, scoring = run.description, run.scoring
    searched = scoring.labels >= 0
    terms = run.terms
    items, patients = int(searched.sum()), len(np.unique(scoring.patients[searched]))
    # With as many of each, an item may be a patient's joined slides.
    noun = terms.unit if items == patients else terms.item
    of_patients = "" if items == patients else f" of {counted(patients, 'patient')}"
    group = "site" if about.space["evaluation"].get("group_by") == "site" else terms.unit
    sealed = f", {counted(int((~searched).sum()), noun)} sealed for the test" if not searched.all() else ""
    states = ", ".join(
        f"{count:,} {state}" for state, count in Counter(trial.state for trial in status.trials).most_common()
    )
    return [
        f"{counted(items, noun)}{of_patients}{sealed}",
        f"Classes{f' of {about.target}' if about.target else ''}: {listing(about.classes)}",
        f"{counted(len(run.folds), 'split')} by {group}, {terms}",
        f"{counted(len(status.trials), 'trial')}: {states}" if states else "0 trials",
    ]


def key_numbers(status: Status) -> Iterator[KeyNumber]:
    if not (findings := status.findings):
        return
    estimate, sites, terms = findings.estimate, findings.sites, status.terms
    name, best = terms.title(estimate.metric), status.trials[findings.best]
    if sites and sites.metrics:
        detail = _interval(*sites.interval) if sites.interval else "the hospital predicts the label"
        yield KeyNumber(f"With hospitals held out, {name}", f"{sites.metrics[estimate.metric]:.3f}", detail, True)
    yield KeyNumber(
        f"Expected {name} on new {terms.scored}s" + (" of these hospitals" if sites else ""),
        f"{estimate.value:.3f}",
        _interval(estimate.low, estimate.high),
    )
    if (comparison := findings.comparison) and not best.baseline:
        yield KeyNumber(
            "Gain over the baseline",
            f"{comparison.gain:+.3f}",
            "more than chance explains" if comparison.better else "could be chance",
            warning=not comparison.better,
        )
    yield KeyNumber(
        "Calibration error (ECE)",
        f"{best.metrics['ece']:.3f}",
        f"perfect would score about {findings.ece_floor:.3f}",
    )


def _interval(low: float, high: float) -> str:
    return f"95% interval {low:.3f} to {high:.3f}"
