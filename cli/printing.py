"""What the commands print."""

import json
import shlex
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ..data_io.errors import counted, item_noun, listing
from ..search.terms import Terms
from .progress import Meter, duration

if TYPE_CHECKING:
    from ..search.record.status import Status
    from ..search.study.dry_run import DryRun
    from ..search.study.run import Update
    from ..search.trial import Trial

LEADERS = 10
_MOST_TARGETS = 15


def print_json(content: Any) -> None:
    print(json.dumps(content, allow_nan=False))


def print_next(*words: object, code: Sequence[object] | None = None) -> None:
    words += tuple(f"--code={file}" for file in code or ())
    print(f"\nNext: {shlex.join(['histotune', *map(str, words)])}")


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_dataset(summary: Mapping[str, Any]) -> None:
    width = f" of {summary['feature_dim']} features" if "feature_dim" in summary else ""
    patients = f", {counted(summary['patients'], 'patient')}" if summary["patients_known"] else ""
    print(f"{counted(summary['items'], summary['kind'][:-1])}{width}{patients}")
    if summary["target"] or not summary["targets"]:
        classes = ", ".join(f"{name} {count}" for name, count in summary["classes"].items()) or "none"
        print(f"Classes: {classes}" + (f" (of the default target, {summary['target']})" if summary["target"] else ""))
    print(f"Version {summary['version']}. Fingerprint: {summary['fingerprint']}")
    _print_targets(summary)
    for note in summary["notes"]:
        print(note)


def _print_targets(summary: Mapping[str, Any]) -> None:
    has_bags, names = summary["kind"] == "bags", list(summary["targets"])
    counts = ["items", "patients"] if summary["patients_known"] else ["items"]
    rows = [["target", "class", f"{item_noun(summary['kind'])}s", *counts[1:], "bag size: median (range)" * has_bags]]
    for name in names[:_MOST_TARGETS]:
        target = summary["targets"][name]
        groups = [*target["classes"].items()] + [("(missing)", target["missing"])] * bool(target["missing"]["items"])
        for position, (label, group) in enumerate(groups):
            sizes = "{median:,.0f} ({least:,} to {most:,})".format(**group["bag_size"]) if "bag_size" in group else ""
            rows.append(["" if position else name, label, *(f"{group[key]:,}" for key in counts), sizes])
    if names:
        print()
        print_table(rows)
        print()
    if names[_MOST_TARGETS:]:
        print(f"More targets, which --json describes: {listing(names[_MOST_TARGETS:], 20)}.")
    if summary["other_columns"]:
        print(f"Also stored, but not classes: {listing(summary['other_columns'], 20)}.")


def show_update(meter: Meter, update: "Update") -> None:
    trial, done = update.trial, update.finished + update.under_way
    if trial is None:
        meter.restart(update.finished, update.total)
    elif trial.state == "running":
        meter(done, update.total)
    elif trial.state == "complete":
        scores = ", ".join(f"{update.terms.title(name)} {trial.metrics[name]:.3f}" for name in update.objectives)
        meter(done, update.total, f"trial {trial.number}: {scores} ({_choices(trial)})")
    else:
        meter(done, update.total, f"trial {trial.number} {trial.state}: {trial.cause}")


def print_status(status: "Status", top: int) -> None:
    about, states = status.description, Counter(trial.state for trial in status.trials)
    counts = ", ".join(f"{count} {state}" for state, count in states.items()) or "none started"
    print(
        f"{about.name} on {about.dataset_name}{' (synthetic data)' if about.synthetic else ''}"
        f"{f', target {about.target}' if about.target else ''}: "
        f"{len(status.trials)} trials, {counts}"
    )
    if leaders := status.leaders(top):
        shown = list(dict.fromkeys([*about.space["objective"], "accuracy", "ece"]))
        print(f"\nValidation, {status.terms}. Mean ± deviation over splits:")
        rows = [[str(trial.number), *(_score(trial, name) for name in shown), _choices(trial)] for trial in leaders]
        print_table([["trial", *map(status.terms.title, shown), "choices"], *rows])
    if status.front:
        print("Pareto front: trial " + ", ".join(str(trial.number) for trial in status.front))
    for cause, count in Counter(trial.cause for trial in status.trials if trial.state == "failed").most_common():
        print(f"{count} failed: {cause}")
    if sentences := status.verdict + status.notes:
        print("\n" + "\n".join(sentences))


def print_dry_run(dry: "DryRun") -> None:
    space, dataset, fold = dry.plan.space, dry.plan.dataset, dry.plan.folds[0]
    settings = space.settings
    kind = f"synthetic {dataset.kind}" if dataset.synthetic else dataset.kind
    print(f"{space.source} on {dataset.path.name} ({len(dataset)} {kind}), target {dataset.target_name}")
    print(
        f"{space.trials} trials ({dry.finished} finished), {dry.at_once} at once, {settings.sampler} sampler, "
        f"objective {' and '.join(settings.objective)}, {dry.plan.terms}"
    )
    print(
        f"{len(dry.plan.folds)} split(s), {settings.evaluation.scheme} by {settings.evaluation.group_by} "
        f"(first: {len(fold.train)} training, {len(fold.validation)} validation, {len(fold.test)} sealed test items)"
    )
    print_table([["  " + one.name, one.kind, ", ".join(map(str, one.values))] for one in dry.parameters])
    saving = ", less what pruning saves" if settings.pruning else ""
    print(f"Time on this machine: about {duration(dry.seconds)}{saving}.")
    for note in dry.plan.notes:
        print(note)
    print("Nothing was written. Repeat the command without --dry-run to start.")


def print_scores(
    metrics: Mapping[str, float],
    intervals: Mapping[str, Sequence[float]],
    ece_floor: float,
    terms: Terms,
    threshold: float | None,
) -> None:
    remarks = {"ece": f"perfect calibration would score about {ece_floor:.3f}"}
    rows = [
        [
            terms.title(name),
            f"{value:.4f}",
            f"{intervals[name][0]:.4f} to {intervals[name][1]:.4f}",
            remarks.get(name, ""),
        ]
        for name, value in metrics.items()
    ]
    print_table([["metric", "score", "95% interval", ""], *rows])
    if threshold is not None:
        print(f"{terms.scored.capitalize()}s are called {terms.positive} above a risk of {threshold:.2f}.")


def _score(trial: "Trial", name: str) -> str:
    deviation = f" ± {trial.deviations[name]:.3f}" if name in trial.deviations else ""
    return f"{trial.metrics[name]:.3f}{deviation}"


def _choices(trial: "Trial") -> str:
    from ..search.wording import last_part, setting

    def has_effect(name: str) -> bool:
        section = trial.config.get(name.partition(".")[0])
        return "." not in name or not isinstance(section, dict) or last_part(name) in section

    pairs = [f"{last_part(name)}={setting(value)}" for name, value in trial.params.items() if has_effect(name)]
    choices = ["baseline"] if trial.baseline else pairs
    return " ".join(choices + [f"[{flag}]" for flag in trial.flags])
