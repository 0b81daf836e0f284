"""Every command on cohorts of odd sizes, through the CLI and the Python API, beside a plain script for the same job.

    python benchmarks/commands.py WORK [--cohorts NAME ...]

A CLI time is a whole process, and so is its baseline. An API time is one call after the imports, and so is its
baseline. The search's baseline is Tune with reused actors and ASHA. WORK keeps the files and the baselines' times.
Exits 1 if ours is slower in any cell.
"""

import argparse
import json
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import h5py
import yaml
from mil_data import ODD_SIZES, skewed_bags

from histotune import search as api
from histotune.data_io.dataset import Dataset
from histotune.data_io.ingest import ingest_features
from histotune.search.compute.ray.session import prepare_ray
from histotune.search.record.read import Run

HISTOTUNE = Path(sys.executable).with_name("histotune")
TRIALS = 10
# Splits, epochs and a rerun's seeds.
BUDGETS = {"few and wide": (5, 10, 3), "many": (2, 1, 1), "long": (3, 2, 3)}
RATES = {key: {"log_uniform": [1e-4, 1e-2]} for key in ("learning_rate", "weight_decay")}


def commands(seeds):
    """Each command's line, and the same as a call. Trial 0 is exported, as it is the plain scripts' recipe."""
    return {
        "ingest": (
            "ingest features ../cohort --labels ../cohort.csv --out data",
            lambda: ingest_features("../cohort", "data", labels="../cohort.csv"),
        ),
        "inspect": ("inspect data", lambda: Dataset("data").summary()),
        "search": (
            "search ../space.yaml --data data --out runs/run",
            lambda: api.search("../space.yaml", "data", "runs/run"),
        ),
        "status": ("status runs/run", lambda: api.status("runs/run")),
        "report": ("report runs/run", lambda: api.report("runs/run")),
        "export": ("export runs/run --trial 0 --out best.yaml", lambda: api.export("runs/run", "best.yaml", trial=0)),
        "rerun": (f"rerun best.yaml --out final --seeds {seeds}", lambda: api.rerun("best.yaml", "final", seeds=seeds)),
        "evaluate": ("evaluate final --data ../external-data", lambda: api.evaluate("final", "../external-data")),
        "predict": ("predict final ../external --out new.csv", lambda: api.predict("final", "../external", "new.csv")),
    }


def write_files(name):
    for seed, cohort in enumerate(("cohort", "external")):
        Path(cohort).mkdir()
        rows = ["slide_id,label"]
        for number, (bag, label) in enumerate(skewed_bags(*ODD_SIZES[name], seed)):
            with h5py.File(f"{cohort}/{cohort}-{number:05}.h5", "w") as file:
                file["features"] = bag
            rows.append(f"{cohort}-{number:05},{label}")
        Path(f"{cohort}.csv").write_text("\n".join(rows))
    splits, epochs, _ = BUDGETS[name]
    space = {"objective": "auc", "trials": TRIALS, "evaluation": {"splits": splits, "test": "none", "group_by": "item"}}
    Path("space.yaml").write_text(yaml.safe_dump(space | {"training": {"epochs": epochs} | RATES}))
    ingest_features("external", "external-data", labels="external.csv")
    Path("plain").mkdir()
    plain_seconds("ingest", "external")


def timed_process(*command, **options):
    """Its seconds, and its output."""
    began = time.perf_counter()
    result = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if result.returncode:
        sys.exit(result.stdout + result.stderr)
    return time.perf_counter() - began, result.stdout


def timed_call(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def plain_seconds(*arguments):
    """As a process, and as a call."""
    kept = Path("plain", f"{' '.join(arguments)}.json")
    if not kept.exists():
        seconds, output = timed_process(sys.executable, Path(__file__).with_name("commands_plain.py"), *arguments)
        kept.write_text(json.dumps([seconds, float(output.split()[-1])]))
    return json.loads(kept.read_bytes())


def write_job(epochs, seeds):
    """The plain scripts get our splits."""
    splits = [(fold.train.tolist(), fold.validation.tolist()) for fold in Run("cli/runs/run").folds]
    Path("job.json").write_text(json.dumps({"splits": splits, "epochs": epochs, "seeds": seeds, "trials": TRIALS}))


def compare(title, command, line, call):
    """Print a row. Says whether ours is the faster in both."""
    cli, _ = timed_process(HISTOTUNE, *shlex.split(line), cwd="cli")
    with chdir("api"):
        called = timed_call(call)
    if command == "search":
        write_job(*BUDGETS[title][1:])
    plain = plain_seconds(command)
    cells = [
        f"{theirs:.3g} | {ours:.3g} | {theirs / ours:.1f}x" for theirs, ours in zip(plain, (cli, called), strict=True)
    ]
    print(f"| {title} | `{command}` | {' | '.join(cells)} |", flush=True)
    return cli <= plain[0] and called <= plain[1]


def import_everything():
    prepare_ray(None)
    for name in api.__all__:
        getattr(api, name)
    import_module("mlflow")


def print_header():
    print(
        "| Size | Command | Script (s) | CLI (s) | Ratio | Script's call (s) | API (s) | Ratio |\n" + "|---" * 8 + "|"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--cohorts", nargs="+", choices=ODD_SIZES, default=list(ODD_SIZES))
    options, met = parser.parse_args(), []
    import_everything()
    print_header()
    for name in options.cohorts:
        (folder := options.work / name).mkdir(parents=True, exist_ok=True)
        with chdir(folder):
            if not Path("plain").exists():
                write_files(name)
            for side in ("cli", "api"):
                shutil.rmtree(side, ignore_errors=True)
                Path(side).mkdir()
            met += [compare(name, command, *forms) for command, forms in commands(BUDGETS[name][2]).items()]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
