"""Writing a trial's config as a file that `rerun` repeats."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from ...data_io.atomic_files import write_bytes
from ...data_io.errors import InputError
from ...spaces.effective import config_hash
from ...spaces.settings import EXPORT_FORMAT
from ...spaces.yaml_file import dump_documents
from ..planning.seal_log import joined
from ..planning.splits import searchable_items, share_test
from ..record.read import Run
from ..stats.selection import judged_on, ranked, winner
from ..trial import Trial


def export(run: Path | str, out: Path | str, *, trial: int | None = None, top: int | None = None) -> list[Trial]:
    """Write the winner's config to `out`; or that of `trial`; or the `top` best, one YAML document each."""
    record, out = Run(run), Path(out)
    trials = record.trials()
    chosen = _chosen(record, trials, trial, top)
    if out.exists() and not (out.is_file() and _is_untouched_export(out.read_bytes())):
        raise InputError(f"{out} exists and is not an unedited export. Choose another --out.")
    fold_winners = _fold_winners(record, trials) if trial is None and len(chosen) == 1 else []
    synthetic = "# The data that it was chosen on is synthetic.\n" if record.description.synthetic else ""
    patients = _patients(record)
    documents = [_document(record, one, fold_winners, patients) for one in chosen]
    out.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(out, _with_header((synthetic + dump_documents(*documents)).encode()))
    return chosen


def _with_header(body: bytes) -> bytes:
    return (
        f"# Exported by histotune ({xxhash.xxh32_hexdigest(body)}). Train it with `histotune rerun`.\n".encode() + body
    )


def _is_untouched_export(content: bytes) -> bool:
    return content == _with_header(content.partition(b"\n")[2])


def _chosen(run: Run, trials: list[Trial], number: int | None, top: int | None) -> list[Trial]:
    if number is not None and top is not None:
        raise InputError("Give --trial or --top, not both.")
    if number is None:
        if top is not None and top < 1:
            raise InputError(f"--top is {top}, and it must be at least 1.")
        if chosen := ranked(trials, run.objectives, top or 1):
            return chosen
        raise InputError(f"{run.path} has no complete trial yet. Let the search go on, or see `histotune status`.")
    if not 0 <= number < len(trials):
        raise InputError(f"{run.path} has no trial {number}. Its trials are 0 to {len(trials) - 1}.")
    if trials[number].state in ("failed", "running"):
        raise InputError(f"Trial {number} is {trials[number].state}, so it has no result. Choose another --trial.")
    return [trials[number]]


def _document(run: Run, trial: Trial, fold_winners: list[dict[str, Any]], patients: dict[str, Any]) -> dict[str, Any]:
    about = run.description
    was_proposed_blindly = about.space["sampler"] != "tpe" and not about.space["pruning"]
    named = {config["dataset"] for config in (trial.config, *fold_winners) if "dataset" in config}
    datasets = {name: entry for name, entry in about.datasets.items() if name in named}
    own = datasets.get(trial.config.get("dataset", ""), {"path": about.dataset, "fingerprint": about.fingerprint})
    optional = {"datasets": datasets, "code": about.code, "fold_winners": fold_winners}
    origin = {
        "dataset": own["path"],
        "fingerprint": own["fingerprint"],
        "splits": about.splits_hash,
        "run": str(run.path),
        "trial": trial.number,
        "recipe": config_hash(trial.config),
        "block_ends": trial.block_ends,
        "validation": trial.metrics if trial.state == "complete" else {},
        "versions": about.versions,
        "is_blind": was_proposed_blindly if fold_winners else trial.baseline,
        "format_version": 1 if about.began_in_format_1 else EXPORT_FORMAT,
    } | {key: value for key, value in (optional | patients).items() if value}
    evaluation = {key: value for key, value in about.space["evaluation"].items() if key != "nested"}
    settings = {key: about.space[key] for key in ("target", "classes") if about.space.get(key)}
    settings |= {key: about.space[key] for key in ("objective", "positive", "seed")} | {
        "evaluation": evaluation,
        "baseline": False,
    }
    return {"task": about.space["task"], **trial.config, **settings, "origin": origin}


def _patients(run: Run) -> dict[str, Any]:
    """Enough to repeat the search's sides, and to keep those who chose the config out of any other test part."""
    pool, parts = searchable_items(run.folds), np.full(len(run.marks), "x")
    parts[run.folds[0].test] = "t"
    parts[pool] = "d"
    return {
        "target": run.description.target,
        "test": run.description.space["evaluation"].get("test"),
        "parts": "".join(parts),
        "chosen_by": joined(run.marks[item] for item in pool),
    }


def _fold_winners(run: Run, trials: list[Trial]) -> list[dict[str, Any]]:
    """One fold's test patients validate other folds, so each fold picks on its own validation part alone."""
    if share_test(run.folds):
        return []
    by_fold: list[list[Trial]] = [[] for _ in run.folds]
    # Recalibrating takes seconds, and ranks do not need it.
    scoring = replace(run.scoring, recalibrates=False) if run.objectives == ["auc"] else run.scoring
    for trial in (trial for trial in trials if trial.splits and trial.work == trial.splits):
        cases = scoring.cases_within_splits(run.predictions(trial.number))
        for fold in range(trial.splits):
            metrics = cases.where(cases.splits == fold).summary(judged_on(run.objectives)).metrics
            by_fold[fold].append(Trial(trial.number, trial.params, trial.config, state="complete", metrics=metrics))
    return [best.config for candidates in by_fold if (best := winner(candidates, run.objectives))]
