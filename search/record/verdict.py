"""A search's findings in plain sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...data_io.errors import counted, listing
from ...models.metrics import METRICS
from ..stats.results import Comparison, Estimate
from ..stats.selection import contenders
from ..terms import Terms
from ..trial import Trial
from .findings import Findings, SiteCheck
from .read import Run

AT_THE_END = "when the search ends, which a smaller --trials brings forward"


def verdict(run: Run, findings: Findings, trials: Sequence[Trial]) -> list[str]:
    """What matters most comes first: where hospitals give the label away, that is the score at a new one."""
    best, metric, terms = trials[findings.best], findings.estimate.metric, run.terms
    return [
        *_sites(findings.sites, best, metric, terms),
        _against_baseline(best, findings.comparison, terms.title(metric)),
        *_estimate(best, findings.estimate, terms, _new_cases(run, findings)),
        *_ties(findings.indistinguishable, len(contenders(trials, [metric])) - 1),
        *_operating_point(best, findings.threshold, terms),
        _calibration(best, findings.ece_floor, terms, run.description.space["evaluation"]["recalibrate"]),
        *_collapses(best, trials),
    ]


def _sites(sites: SiteCheck | None, best: Trial, metric: str, terms: Terms) -> Iterator[str]:
    if not sites:
        return
    signal = "Sites predict the label" + (
        f": the site alone has an AUC of {sites.site_auc:.2f}" if sites.site_auc else ""
    )
    if not sites.metrics:
        pending = f"So the estimate may not hold at a new hospital. The score there comes {AT_THE_END}."
        yield f"{signal}. {sites.problem or pending}"
        return
    interval = ""
    if sites.interval:
        interval = f" (95% interval {sites.interval[0]:.3f} to {sites.interval[1]:.3f}, over {sites.held_out} sites)"
    yield f"With whole hospitals held out, the winner's {terms.title(metric)} is {sites.metrics[metric]:.3f}{interval}."
    yield (
        f"{signal}. So for a new hospital, go by the {sites.metrics[metric]:.3f}. The {best.metrics[metric]:.3f} with "
        f"{terms.unit}s held out can be reached by recognising a hospital's stain and scanner. Neither is "
        "corrected for picking the best."
    )


def _against_baseline(best: Trial, comparison: Comparison | None, title: str) -> str:
    if best.baseline:
        return "The baseline is the winner: the search found nothing to prefer to it."
    if comparison is None:
        return f"Trial {best.number} is the winner. There is no complete baseline to compare it with."
    finding = "is better than" if comparison.better else "won, but is not shown to be better than"
    return (
        f"Trial {best.number} {finding} the baseline. Allowing for the selection, its gain in {title} "
        f"is {comparison.gain:+.3f} (90% interval {comparison.low:+.3f} to {comparison.high:+.3f})."
    )


def _new_cases(run: Run, findings: Findings) -> str:
    terms = run.terms
    cases = f"new {terms.scored}s" if terms.scored == terms.unit else f"the {terms.item}s of new patients"
    if run.description.space["evaluation"].get("group_by") == "site":
        sites = run.cases(findings.best).sites
        if sites is not None and len(set(sites)) == 1:
            return f"{cases} of the one hospital that was held out"
        return f"{cases} at new hospitals"
    return f"{cases} of these same hospitals" if findings.sites else cases


def _estimate(best: Trial, estimate: Estimate, terms: Terms, new_cases: str) -> Iterator[str]:
    is_nested = estimate.method == "nested"
    method = "by nested cross-validation" if is_nested else "corrected for picking the best"
    yield (
        f"Expect {terms.title(estimate.metric)} {estimate.value:.3f} on {new_cases} (95% interval {estimate.low:.3f} "
        f"to {estimate.high:.3f}), {method}. It rests on {counted(estimate.patients, terms.unit)}. "
        f"The winner's uncorrected validation score is {best.metrics[estimate.metric]:.3f}."
    )
    if is_nested:
        yield "That estimates the whole procedure: this search, then the ensemble of its winner's models."
    else:
        yield (
            "That estimates one model of the winning config, trained on one split. A rerun's ensemble of such models "
            "usually scores a little better."
        )


def _ties(tied: list[int], others: int) -> Iterator[str]:
    if tied:
        of_others, trials = counted(others, "other contender"), "trials" if len(tied) > 1 else "trial"
        yield f"Of {of_others}, {len(tied)} cannot be told apart from the winner: {trials} {listing(tied)}."
    elif others:
        yield "Every other contender is clearly behind the winner."


def _operating_point(best: Trial, threshold: float | None, terms: Terms) -> Iterator[str]:
    if terms.positive:
        scores = ", ".join(
            f"{METRICS[name].title} {best.metrics[name]:.3f}"
            for name in ("sensitivity", "specificity", "ppv", "npv")
            if name in best.metrics
        )
        yield (
            f"Calling {terms.scored}s {terms.positive} above a risk of {threshold or 0.5:.2f}, the winner's "
            f"validation scores are: {scores}."
            + ("" if "ppv" in best.metrics else f" No {terms.scored}'s risk is that high.")
        )


def _calibration(best: Trial, ece_floor: float, terms: Terms, is_recalibrated: bool) -> str:
    state = "Recalibrated as the final model will be" if is_recalibrated else "As trained, before any recalibration"
    sentence = (
        f"{state}, the winner's ECE is {best.metrics['ece']:.3f}. On this many {terms.unit}s a perfectly calibrated "
        f"model would score about {ece_floor:.3f}."
    )
    slope, intercept = (best.metrics.get(name) for name in ("calibration_slope", "calibration_intercept"))
    if slope is not None and intercept is not None:
        sentence += (
            f" Its risk of {terms.positive} has a calibration slope of {slope:.2f} and an intercept of "
            f"{intercept:+.2f}, where 1 and 0 are ideal."
        )
    return sentence


def _collapses(best: Trial, trials: Sequence[Trial]) -> Iterator[str]:
    for flag, count in Counter(flag for trial in trials for flag in trial.flags).items():
        yield f"{counted(count, 'trial')} collapsed ({flag}){', the winner among them' if flag in best.flags else ''}."
