"""Running a search or a rerun as a Ray job on the head, so that it outlives the laptop's connection."""

import json
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import xxhash

from ...data_io.atomic_files import write_json
from ...data_io.dataset import Dataset, split_version
from ...data_io.errors import InputError
from ...data_io.folders import new_folder, require_unused
from ...models.backbones.pretrained import FOLDER_VARIABLE
from ...spaces.loading import SpaceSource, load_spaces
from ...spaces.own_code import keep_code
from ...spaces.space import Space
from ...spaces.yaml_file import dump_documents
from ..errors import SearchFailed
from ..final.plans import checked_rerun_plan
from ..final.rerun import DEFAULT_SEEDS
from ..inference.final_folder import METRICS_FILE
from ..planning.datasets import Data, as_list, open_datasets, space_over
from ..planning.plan import Plan
from ..planning.resources import ResourceRequest
from ..planning.seal_log import DEFAULT_STATE_FOLDER, PERSONAL_FOLDER, personal_folder
from ..record.status import Status
from ..study.run import as_overrides, checked_plan
from .control import NodeCount, fetch, local_run, remote_name
from .head import ORIGINS_FILE
from .hosts import WORK, Cluster, OnLine

_CONFIG_FILE = "config.yaml"
_OF_THE_HEAD = re.compile(r"Next: |Running entrypoint for job|.*Runtime env is setting up")


def search(
    cluster: Path | str,
    space: SpaceSource,
    data: Data,
    out: Path | str,
    *,
    trials: int | None = None,
    target: str | None = None,
    classes: str | Sequence[str] | None = None,
    positive: str | None = None,
    time_budget: timedelta | None = None,
    overrides: Sequence[str] = (),
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    tracking_uri: str | None = None,
    on_line: OnLine = print,
) -> Status:
    """As `histotune.search.search`, on the cluster that `ray up` started from the file `cluster`.

    It uploads what is needed, follows the search and fetches it to `out`. Calling it again follows a search that
    is running, and resumes one that is not. An absolute path in `data` that does not exist here is one on the head.
    """
    out, request = Path(out).resolve(), ResourceRequest(parallel, cpus, gpus)
    earlier, on_head = local_run(out), _paths_on_head(data)
    overrides = as_overrides(overrides, trials, target, classes, positive)
    plans = [] if on_head else [checked_plan(space, data, out, overrides, request)]
    # As it was written: the head settles the rest, under the defaults of the run that it may already have.
    spaces = [
        space_over([split_version(path)[0].name for path in on_head] or list(open_datasets(data)), space, overrides)
    ]
    budget = time_budget and f"{time_budget.total_seconds():f}s"
    options = vars(request) | {"time-budget": budget, "tracking-uri": tracking_uri}
    config = dump_documents(spaces[0].written_document).encode()
    command = _RemoteCommand(
        Cluster(cluster), "search", remote_name(out), config, spaces, plans, on_head, options, on_line
    )
    found = command.prepare()
    has_other_data = plans and found["fingerprint"] not in (None, plans[0].dataset.fingerprint)
    if has_other_data or (earlier and found["key"] not in (None, earlier.description.key)):
        raise InputError(f"{out} is another search than the head's of that name. Choose another --out.")
    if earlier and not found["exists"] and not found["job"]:
        # The head has lost its disk, or the search began on this machine.
        command.cluster.upload(out, f"{WORK}/runs/{command.name}")
    command.follow(found["job"] or command.submit(found["shared"]))
    return fetch(command.cluster, out)


def rerun(
    cluster: Path | str,
    config: Path | str,
    out: Path | str,
    *,
    data: Data | None = None,
    seeds: int = DEFAULT_SEEDS,
    deploy: bool = False,
    parallel: int | None = None,
    cpus: int | None = None,
    gpus: float | None = None,
    tracking_uri: str | None = None,
    on_line: OnLine = print,
) -> Path:
    """As `histotune.search.rerun`, on a cluster. Calling it again follows or fetches the same rerun. Returns `out`."""
    out, request, spaces = Path(out).resolve(), ResourceRequest(parallel, cpus, gpus), load_spaces(config)
    require_unused(out)
    exported = [space.settings.origin.dataset for space in spaces if space.settings.origin]
    on_head = _paths_on_head(data or list(dict.fromkeys(exported)))
    plans = [] if on_head else [checked_rerun_plan(space, data, request) for space in spaces]
    content = Path(config).read_bytes()
    # A finished rerun is fetched and not repeated, so its name on the head says what it was.
    inputs = [
        content,
        seeds,
        deploy,
        on_head,
        [plan.dataset.fingerprint for plan in plans],
        [space.code for space in spaces],
    ]
    name = f"{remote_name(out)}-{xxhash.xxh32_hexdigest(repr(inputs).encode())}"
    options = vars(request) | {"seeds": seeds, "tracking-uri": tracking_uri, "deploy": deploy or None}
    command = _RemoteCommand(
        Cluster(cluster), "rerun", name, content, spaces, plans, on_head if data else [], options, on_line
    )
    found = command.prepare()
    if found["job"] or not found["exists"]:
        command.follow(found["job"] or command.submit(found["shared"]))
    with new_folder(out) as folder:
        command.cluster.download(f"{WORK}/runs/{name}", folder)
        _enter_scorings(plans, folder)
    return out


def _enter_scorings(plans: Sequence[Plan], final: Path) -> None:
    """Under the head's keys, so that each counts once where both records meet."""
    for number, plan in enumerate(plans, start=1):
        file = final / (f"config-{number}" if len(plans) > 1 else "") / METRICS_FILE
        if key := json.loads(file.read_bytes()).get("test_scoring"):
            plan.enter_scoring(key)


def _paths_on_head(data: Data) -> list[str]:
    given = as_list(data)
    paths = [Path(one) for one in given if isinstance(one, str | Path)]
    elsewhere = [str(path) for path in paths if path.is_absolute() and not split_version(path)[0].exists()]
    return elsewhere if len(elsewhere) == len(given) else []


@dataclass(frozen=True)
class _RemoteCommand:
    """A command for the head, and the files that it needs."""

    cluster: Cluster
    subcommand: str
    name: str
    config: bytes
    spaces: Sequence[Space]
    plans: Sequence[Plan]
    """None where the data is on the head alone."""
    on_head: Sequence[str]
    options: Mapping[str, Any]
    on_line: OnLine

    @property
    def _folder(self) -> str:
        return f"orders/{self.name}"

    @property
    def _datasets(self) -> dict[str, Dataset]:
        """By where an upload goes. All versions of a dataset go to one place, so an update sends only what is new."""
        datasets = [dataset for plan in self.plans for dataset in plan.datasets]
        return {f"data/{one.stored.first['fingerprint']}/{remote_name(one.path)}": one for one in datasets}

    @property
    def _personal_records(self) -> dict[str, Path]:
        """The seal's entries that a read-only dataset could not take, by where the head looks for them."""
        folders = map(personal_folder, self._datasets.values())
        return {f"{DEFAULT_STATE_FOLDER}/{PERSONAL_FOLDER}/{one.name}": one for one in folders}

    def prepare(self) -> dict[str, Any]:
        folders = [f"{WORK}/{folder}" for folder in ("runs", self._folder, *self._datasets)]
        folders += self._personal_records
        datasets = {dataset.address: dataset.stored.description["fingerprint"] for dataset in self._datasets.values()}
        found = self.cluster.ask(
            "prepare", name=self.name, folders=folders, datasets=datasets, workers=self.cluster.fixed_workers
        )
        self.on_line(str(NodeCount(**found["node_count"])))
        if found["job"]:
            self.on_line(f"{self.name} is already running, with the options that it was started with.")
        return found

    def submit(self, shared: Sequence[str]) -> str:
        """`shared` are the datasets' paths that the head sees too."""
        for plan in self.plans:
            plan.enter_in_seal_log()
        uploads = {key: one.path for key, one in self._datasets.items() if one.address not in shared}
        paths = [f"{key}@{one.version}" if key in uploads else one.address for key, one in self._datasets.items()]
        for remote, local in self._personal_records.items():
            if local.exists():
                self.cluster.upload(local, remote)
        for remote, local in uploads.items():
            self.on_line(f"Sending {local} to the head, unless it is there.")
            self.cluster.upload(local, f"{WORK}/{remote}")
        code = {code for space in self.spaces for code in space.code}
        with tempfile.TemporaryDirectory() as scratch:
            staged = Path(scratch)
            (staged / _CONFIG_FILE).write_bytes(self.config)
            write_json(staged / ORIGINS_FILE, {f"{WORK}/{key}": str(path) for key, path in uploads.items()})
            keep_code(staged / "code", code)
            for name, file in {name: file for plan in self.plans for name, file in plan.space.fetched.items()}.items():
                (staged / name).symlink_to(file)
            self.cluster.upload(staged, f"{WORK}/{self._folder}")
        words = [self.subcommand, f"{self._folder}/{_CONFIG_FILE}", f"--out=runs/{self.name}", "--address=auto"]
        words += [f"--data={path}" for path in self.on_head or paths]
        words += [f"--code={self._folder}/code/{one.name}" for one in code]
        words += [
            f"--{name}" + ("" if value is True else f"={value}")
            for name, value in self.options.items()
            if value is not None
        ]
        return self.cluster.ask("submit", name=self.name, words=words, variables={FOLDER_VARIABLE: self._folder})

    def follow(self, job: str) -> None:
        self.on_line("The job runs on the head. Ctrl-C or a lost connection leaves it running.")
        code = self.cluster.ask(
            "follow", lambda line: None if _OF_THE_HEAD.match(line) else self.on_line(line), job=job
        )
        if code == 2:
            raise InputError("The head refused the job, for the reason above.")
        if code != 0:
            raise SearchFailed("The job on the head did not finish. Repeat the command to go on.")
