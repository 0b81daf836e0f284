"""Three hosts on a bridge with no uplink. The test process is the laptop, and must be in namespaces of its own."""

import os
import shutil
import site
import socket
import subprocess
import sys
from pathlib import Path

from commands import wait_until

LAPTOP = "192.0.2.1"
USER_ID = 4321
# The hosts have no package index, so they find the dependencies already there, and pip builds only histotune.
PROFILE = f"""
export PATH={sys.base_prefix}/bin:$PATH PYTHONPATH={site.getsitepackages()[0]}
export PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0 PIP_DISABLE_PIP_VERSION_CHECK=1 HF_HUB_OFFLINE=1
"""


def run(*words, **options):
    return subprocess.run([*map(str, words)], check=True, timeout=900, **options)


def new_key(path):
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path)
    return path


def build_bridge():
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "run this through `make cluster-test`"
    run("ip", "link", "set", "lo", "up")
    run("ip", "link", "add", "bridge0", "type", "bridge")
    run("ip", "address", "add", f"{LAPTOP}/24", "dev", "bridge0")
    run("ip", "link", "set", "bridge0", "up")


class Host:
    def __init__(self, folder, number, key):
        self.folder, self.number, self.key = folder, number, key
        self.name, self.address, self.home = f"host{number}", f"192.0.2.{number}", folder / "home"
        self._process = None
        (self.home / ".ssh").mkdir(parents=True)
        shutil.copy(f"{key}.pub", self.home / ".ssh/authorized_keys")
        (self.home / ".bash_profile").write_text(PROFILE)
        (self.home / ".bashrc").touch()
        run("chown", "-R", USER_ID, self.home)
        (folder / "passwd").write_text(Path("/etc/passwd").read_text() + f"lab:*:{USER_ID}:100::/home/lab:/bin/bash\n")
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{self.address} {self.name}\n")
        new_key(folder / "key")

    def switch_on(self):
        cores = sorted(os.sched_getaffinity(0))
        one_core = ["taskset", "--cpu-list", str(cores[self.number % len(cores)])]
        namespaces = ["unshare", "--net", "--pid", "--mount", "--uts", "--fork", "--kill-child", "--mount-proc"]
        kept = [path for path in (sys.base_prefix, site.getsitepackages()[0]) if not path.startswith("/usr")]
        boot = ["bash", Path(__file__).with_name("host.sh"), self.folder, self.name, self.address, *kept]
        with (self.folder / "sshd.log").open("ab") as log:
            self._process = subprocess.Popen([*one_core, *namespaces, *boot], stdin=subprocess.PIPE, stderr=log)
        pid = self._process.pid
        wait_until(lambda: Path(f"/proc/{pid}/ns/net").readlink() != Path("/proc/self/ns/net").readlink())
        # A fixed hardware address, so that the others' ARP entries still hold after a restart.
        inside = ["name", "eth0", "address", f"02:00:00:00:00:{self.number}", "netns", pid]
        run("ip", "link", "add", f"link{pid}", "type", "veth", "peer", *inside)
        run("ip", "link", "set", f"link{pid}", "master", "bridge0", "up")
        self._process.stdin.write(b"\n")
        self._process.stdin.close()
        wait_until(self._answers, 30)

    def switch_off(self):
        """As a power cut: every process dies at once, and only the home folder survives."""
        if self._process and self._process.poll() is None:
            run("ip", "link", "delete", f"link{self._process.pid}")
            self._process.kill()
            self._process.wait()

    def shell(self, command):
        options = ["-i", self.key, "-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=/dev/null"]
        ssh = ["ssh", "-q", *map(str, options), f"lab@{self.address}", f". ~/.bash_profile; {command}"]
        return subprocess.run(ssh, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=300)

    def _answers(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.address, 22)) == 0
