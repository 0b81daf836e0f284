"""Working out a search's findings from its record, and storing them beside it."""

from ...data_io.atomic_files import write_json
from ..stats.estimate import Replay, ece_floor, indistinguishable
from ..stats.selection import lead_objective, winner
from ..trial import count_finished
from .findings import Findings, SiteCheck
from .read import FINDINGS_FILE, Run


def refresh_findings(run: Run) -> Findings | None:
    """Recompute them if new trials have outdated them. None until a trial is complete."""
    trials, stored = run.trials(), run.findings()
    best, finished = winner(trials, run.objectives), count_finished(trials)
    if best is None or (stored and stored.trials == finished):
        return stored
    replay, signal = Replay(trials, run.objectives, run.cases), run.description.site_signal
    unchecked_sites = (
        SiteCheck(signal.get("site_auc"), signal.get("site_accuracy"), signal.get("base_rate")) if signal else None
    )
    findings = Findings(
        trials=finished,
        best=best.number,
        estimate=replay.estimate(),
        comparison=replay.against_baseline(),
        indistinguishable=indistinguishable(best, trials, lead_objective(run.objectives), run.cases),
        ece_floor=ece_floor(run.cases(best.number)),
        sites=stored.sites if stored and stored.best == best.number else unchecked_sites,
        threshold=run.scoring.rules.threshold if run.terms.positive else None,
    )
    return store_findings(run, findings)


def store_findings(run: Run, findings: Findings) -> Findings:
    write_json(run.path / FINDINGS_FILE, run.terms.as_columns() | findings.as_json())
    return findings
