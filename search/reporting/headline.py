"""The facts and the few numbers that open a report."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ...data_io.errors import counted, listing
from ...models.metrics import METRICS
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
    patients = counted(len(np.unique(scoring.patients[searched])), "patient")
    sealed = f", {counted(int((~searched).sum()), 'item')} sealed for the test" if not searched.all() else ""
    states = ", ".join(
        f"{count:,} {state}" for state, count in Counter(trial.state for trial in status.trials).most_common()
    )
    return [
        f"{counted(int(searched.sum()), 'item')} of {patients}{sealed}",
        f"Classes: {listing(about.classes)}",
        f"{counted(len(run.folds), 'split')} by {about.space['evaluation'].get('group_by', 'patient')}",
        f"{counted(len(status.trials), 'trial')}: {states}" if states else "0 trials",
    ]


def key_numbers(status: Status) -> Iterator[KeyNumber]:
    if not (findings := status.findings):
        return
    estimate, name = findings.estimate, METRICS[findings.estimate.metric].title
    best = status.trials[findings.best]
    yield KeyNumber(
        f"Expected {name} on new patients",
        f"{estimate.value:.3f}",
        f"95% interval {estimate.low:.3f} to {estimate.high:.3f}",
    )
    if (comparison := findings.comparison) and not best.baseline:
        yield KeyNumber(
            "Gain over the baseline",
            f"{comparison.gain:+.3f}",
            "more than chance explains" if comparison.better else "could be chance",
            warning=not comparison.better,
        )
    if by_site := findings.sites and findings.sites.metrics:
        yield KeyNumber(
            f"With hospitals held out, {name}",
            f"{by_site[estimate.metric]:.3f}",
            "the hospital predicts the label",
            warning=True,
        )
    yield KeyNumber(
        "Calibration error (ECE)",
        f"{best.metrics['ece']:.3f}",
        f"perfect would score about {findings.ece_floor:.3f}",
    )
