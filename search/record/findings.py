"""What a search found, worked out from its record and stored beside it."""

from dataclasses import asdict
from typing import Any

from ...data_io.atomic_files import write_json
from ..stats.estimate import Replay, ece_floor, indistinguishable
from ..stats.selection import lead_objective, winner
from ..trial import count_finished
from .read import FINDINGS_FILE, Run


def update_findings(run: Run, **extra: Any) -> dict[str, Any]:
    """Recompute what new trials have outdated, and add `extra`."""
    trials = run.trials()
    best = winner(trials, run.objectives)
    if best is None:
        return {}
    findings = run.findings()
    finished = count_finished(trials)
    if findings.get("trials") != finished:
        replay = Replay(trials, run.objectives, run.cases)
        comparison = replay.against_baseline()
        findings = {
            "trials": finished,
            "best": best.number,
            "estimate": asdict(replay.estimate()),
            "comparison": comparison and asdict(comparison),
            "indistinguishable": indistinguishable(best, trials, lead_objective(run.objectives), run.cases),
            "ece_floor": ece_floor(run.cases(best.number)),
            "sites": findings["sites"] if findings.get("best") == best.number else run.description.site_signal,
        }
    write_json(run.path / FINDINGS_FILE, findings | extra)
    return findings | extra
