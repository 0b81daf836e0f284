"""Reaching a cluster's hosts with Ray's own ssh and rsync, as its file describes them."""

import io
import json
import logging
import shlex
import subprocess
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from ...data_io.errors import InputError
from ..compute.ray.private import node_provider
from ..errors import SearchFailed
from ..privacy import keep_private

PYTHON = "histotune/venv/bin/python"
WORK = "histotune/work"
"""Below the home folder, as all relative paths on a host are."""
MARK = "@histotune "
"""Starts the head's own lines, among those of ssh and the login shell."""
_CONNECT_SECONDS = 15

OnLine = Callable[[str], None]


class _CommandLine:
    """Stands in for `subprocess`: Ray's runner builds the command, and would then drop its output and exit code."""

    words: list[str]

    def check_output(self, words: list[str], **_: Any) -> bytes:
        self.words = words
        return b""

    check_call = check_output


class Cluster:
    def __init__(self, file: Path | str) -> None:
        keep_private()
        import yaml
        from ray.autoscaler.sdk import bootstrap_config

        self.file = Path(file).expanduser()
        try:
            with _quietly():
                self.config = bootstrap_config(yaml.safe_load(self.file.read_bytes()), no_config_cache=True)
                self._provider = node_provider(self.config)
        except Exception as error:  # Ray's checks raise many kinds.
            reason = str(error).partition("\n\n")[0]
            raise InputError(f"{file} is not a usable cluster file: {reason}. Start from cluster.yaml.") from error

    @property
    def fixed_workers(self) -> list[str]:
        return self.config["provider"].get("worker_ips", [])

    def ask(self, function: str, on_line: OnLine | None = None, **arguments: Any) -> Any:
        """Call a function of `head.py` on the head."""
        call = shlex.join([PYTHON, "-m", "histotune.search.cluster.head", function, json.dumps(arguments)])
        others: deque[str] = deque(maxlen=5)
        with self.start(call) as process:
            for line in process.stdout or ():
                if MARK not in line:
                    others.append(line)
                    continue
                kind, content = json.loads(line.partition(MARK)[2])
                if kind == "result":
                    return content
                if kind == "error":
                    raise SearchFailed(content)
                if on_line:
                    on_line(content)
        raise SearchFailed(
            f"The head of {self.file} did not answer. A job that runs there goes on, and repeating the command "
            f"follows it again. If the head has restarted, first run `ray up {self.file}`.\n{''.join(others)}".strip()
        )

    @contextmanager
    def start(
        self, command: str, *, host: str | None = None, port: int | None = None
    ) -> Iterator[subprocess.Popen[str]]:
        """Run a shell command on `host`, by default the head. It ends with the block, as does a tunnel to `port`."""
        forward = [(port, port)] if port else None
        words = self._words(
            host, lambda ssh: ssh.run(command, _CONNECT_SECONDS, port_forward=forward, with_output=True)
        )
        # A shared connection would outlive the block, and keep its tunnel.
        words[1:1] = ["-S", "none"]
        with subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        ) as process:
            try:
                yield process
            finally:
                process.terminate()

    def upload(self, local: Path, remote: str) -> None:
        """Make the folder `remote` equal to `local`."""
        self._rsync(self._words(None, lambda ssh: ssh.run_rsync_up(f"{local}/", f"{remote}/")), "--delete")

    def download(self, remote: str, local: Path) -> None:
        self._rsync(self._words(None, lambda ssh: ssh.run_rsync_down(f"{remote}/", f"{local}/")))

    def _rsync(self, words: list[str], *options: str) -> None:
        done = subprocess.run([words[0], "--copy-links", *options, *words[1:]], capture_output=True, errors="replace")
        if done.returncode:
            raise SearchFailed(f"Copying to or from the head of {self.file} failed: {done.stderr.strip()}")

    def _words(self, host: str | None, use: Callable[[Any], Any]) -> list[str]:
        line, config = _CommandLine(), self.config
        internal = config["provider"].get("use_internal_ips", False)
        with _quietly():
            use(
                self._provider.get_command_runner(
                    "",
                    host or self._head(),
                    config["auth"],
                    config["cluster_name"],
                    line,
                    internal,  # pyright: ignore[reportArgumentType]
                )
            )
        return line.words

    def _head(self) -> str:
        # `ray exec` finds a fixed head through a temporary file, which a laptop's restart deletes.
        if fixed := self.config["provider"].get("head_ip"):
            return fixed
        if heads := self._provider.non_terminated_nodes({"ray-node-type": "head"}):
            return heads[0]
        raise SearchFailed(f"The cluster is not up. Run `ray up {self.file}`.")


@contextmanager
def _quietly() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)
