"""How soon the command answers, and how a search of many trials behaves.

    python benchmarks/responses.py WORK [TRIALS]

The trials train next to nothing, one at a time. The sampler's share is the time spent in proposing. Afterwards the
commands that read a run are timed as in commands.py. Exits 1 if a limit is missed.
"""

import shutil
import statistics
import subprocess
import sys
import time
from contextlib import chdir
from pathlib import Path
from unittest import mock

import numpy as np
from commands import HISTOTUNE, commands, compare, import_everything, print_header, timed_call
from mil_data import skewed
from orchestration import SPACE

from histotune.search import search
from histotune.search.study.sampler import ConfigSampler
from histotune.search.tracking.store import MlflowStore

ROUNDS = 3
# A network that notes when a worker first trains it.
CLOCKED = """
import time
from pathlib import Path
from typing import Literal
from histotune.models.mil.networks.dsmil import Dsmil

class Clocked(Dsmil):
    name: Literal["clocked"] = "clocked"

    def derived_gradient(self, *arguments):
        with Path("{clock}").open("a") as clock:
            print(time.time(), file=clock)
        return super().derived_gradient(*arguments)
"""


def command_seconds(line, code=0):
    def run():
        assert subprocess.run([HISTOTUNE, *line.split()], capture_output=True, check=False).returncode == code

    return statistics.median(timed_call(run) for _ in range(ROUNDS))


def seconds_to_first_step():
    """In a new folder each time, so that MLflow's store has yet to be made."""
    clock = Path("clock").absolute()
    clock.unlink(missing_ok=True)
    shutil.rmtree("first", ignore_errors=True)
    Path("clocked.py").write_text(CLOCKED.format(clock=clock))
    line = "search mil-quick --data data --out first/run --trials 4 --code clocked.py --set model.name=clocked"
    began = time.time()
    subprocess.run([HISTOTUNE, *line.split()], capture_output=True, check=True)
    return float(clock.read_text().split()[0]) - began


def long_search(trials):
    ends, proposing, propose = [], [], ConfigSampler.propose

    def timed_propose(*arguments):
        began = time.perf_counter()
        trial = propose(*arguments)
        proposing.append(time.perf_counter() - began)
        return trial

    with mock.patch.object(ConfigSampler, "propose", timed_propose):
        search(SPACE, "data", "cli/runs/run", trials=trials, parallel=1, on_update=lambda _: ends.append(time.time()))
    print("| Trials | Milliseconds a trial | Of which the sampler | The rest |\n" + "|---" * 4 + "|")
    for fifth in np.array_split(np.arange(1, trials), 5):
        whole, sampler = np.diff(ends)[fifth].mean() * 1e3, np.array(proposing)[fifth].mean() * 1e3
        print(f"| To {fifth[-1] + 1:,} | {whole:.0f} | {sampler:.0f} | {whole - sampler:.0f} |")
    print(f"\nFrom the last trial to the end: {time.time() - ends[-1]:.0f} s\n")


def main(work, trials=5000):
    import_everything()
    Path(work, "plain").mkdir(parents=True)
    with chdir(work):
        MlflowStore(None, Path("plain").absolute()).client.create_experiment(
            "peer", Path("plain/artifacts").absolute().as_uri()
        )
        skewed(Path("data"), 20, 4, 16, 192, 2)
        long_search(int(trials))
        Path("api").symlink_to("cli")
        print_header()
        met = [compare(f"{trials} trials", name, *commands(1)[name]) for name in ("status", "report", "export")]
        answers = [
            ("`--help`", 0.5, command_seconds("--help")),
            ("A misspelt key", 4, command_seconds("search mil --data data --out no --set training.epocs=3", code=2)),
            (f"`status` at {trials} trials", 1.5, command_seconds("status cli/runs/run")),
            ("The first training step", 8, statistics.median(seconds_to_first_step() for _ in range(ROUNDS))),
        ]
    print("\n| Answer | Limit (s) | Seconds |\n|---|---|---|")
    for title, limit, seconds in answers:
        print(f"| {title} | {limit} | {seconds:.2f} |")
    return 0 if all(met) and all(seconds <= limit for _, limit, seconds in answers) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
