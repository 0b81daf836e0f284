"""A search's findings in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...data_io.errors import counted, listing
from ...models.metrics import METRICS
from ..stats.results import Comparison, Estimate
from ..stats.selection import contenders
from ..trial import Trial
from .findings import Findings, SiteCheck

AT_THE_END = "when the search ends, which a smaller --trials brings forward"


def verdict(findings: Findings | None, trials: Sequence[Trial]) -> list[str]:
    if not findings:
        return []
    best, metric = trials[findings.best], findings.estimate.metric
    return [
        _against_baseline(best, findings.comparison, metric),
        _estimate(best, findings.estimate),
        *_ties(findings.indistinguishable, len(contenders(trials, [metric])) - 1),
        *_sites(findings.sites, best, metric),
        f"The winner's ECE is {best.metrics['ece']:.3f}. On this many patients a perfectly calibrated model would "
        f"score about {findings.ece_floor:.3f}.",
        *_collapses(best, trials),
    ]


def _against_baseline(best: Trial, comparison: Comparison | None, metric: str) -> str:
    if best.baseline:
        return "The baseline is the winner: the search found nothing to prefer to it."
    if comparison is None:
        return f"Trial {best.number} is the winner. There is no complete baseline to compare it with."
    finding = "is better than" if comparison.better else "won, but is not shown to be better than"
    return (
        f"Trial {best.number} {finding} the baseline. Allowing for the selection, its gain in {METRICS[metric].title} "
        f"is {comparison.gain:+.3f} (90% interval {comparison.low:+.3f} to {comparison.high:+.3f})."
    )


def _estimate(best: Trial, estimate: Estimate) -> str:
    metric = estimate.metric
    method = "by nested cross-validation" if estimate.method == "nested" else "corrected for picking the best"
    return (
        f"Expect {METRICS[metric].title} {estimate.value:.3f} on new patients (95% interval {estimate.low:.3f} to "
        f"{estimate.high:.3f}), {method}. It rests on {counted(estimate.patients, 'patient')}. "
        f"The winner's uncorrected validation score is {best.metrics[metric]:.3f}."
    )


def _ties(tied: list[int], others: int) -> Iterator[str]:
    if tied:
        of_others, trials = counted(others, "other contender"), "trials" if len(tied) > 1 else "trial"
        yield f"Of {of_others}, {len(tied)} cannot be told apart from the winner: {trials} {listing(tied)}."
    elif others:
        yield "Every other contender is clearly behind the winner."


def _sites(sites: SiteCheck | None, best: Trial, metric: str) -> Iterator[str]:
    if not sites:
        return
    if sites.metrics:
        score = _site_score(sites.metrics[metric], best.metrics[metric], metric)
    else:
        score = sites.problem or f"So the estimate may not hold at a new hospital. The score there comes {AT_THE_END}."
    yield (
        f"Sites predict the label: knowing only the site gives the right class for {sites.site_accuracy:.0%} of "
        f"patients, against {sites.base_rate:.0%} without it. {score}"
    )


def _site_score(by_site: float, by_patient: float, metric: str) -> str:
    return (
        f"With whole sites held out the winner's {METRICS[metric].title} is {by_site:.3f}, against {by_patient:.3f} "
        "with patients held out. Splits by patient let a model score by recognising a hospital's stain and scanner, "
        "which is no help at a new hospital."
    )


def _collapses(best: Trial, trials: Sequence[Trial]) -> Iterator[str]:
    for flag, count in Counter(flag for trial in trials for flag in trial.flags).items():
        yield f"{counted(count, 'trial')} collapsed ({flag}){', the winner among them' if flag in best.flags else ''}."
