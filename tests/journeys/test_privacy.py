import ipaddress
import os
import re
import shutil
import subprocess

import pytest
from commands import HISTOTUNE

from histotune.search import status

# A private network namespace. Its interface leads nowhere, but gives Ray an address and a route to prefer.
ISOLATED = """
ip link set lo up
ip link add here type veth peer name nowhere
ip address add 192.0.2.2/24 dev here
ip link set here up
ip link set nowhere up
ip route add default via 192.0.2.1
exec strace --follow-forks --seccomp-bpf --trace=bind,connect,sendto,sendmsg --output=trace "$@"
"""
UNSHARE = ["unshare", "--net", "--map-root-user"]


def can_isolate():
    has_tools = all(map(shutil.which, ("unshare", "ip", "strace")))
    return has_tools and subprocess.run([*UNSHARE, "true"], capture_output=True).returncode == 0


@pytest.mark.skipif(not os.environ.get("CI") and not can_isolate(), reason="needs strace and network namespaces")
def test_a_default_search_binds_and_connects_to_loopback_only(bags, tmp_path):
    # As a user's shell: none of our settings, and nothing that tells MLflow to silence itself.
    environment = {name: os.environ[name] for name in ("PATH", "HOME")}
    search = [HISTOTUNE, "search", "mil-quick", "--data", bags.path, "--out", "runs/run", "--trials", "3"]
    subprocess.run(
        [*UNSHARE, "sh", "-ec", ISOLATED, "sh", *search],
        cwd=tmp_path,
        env=environment,
        check=True,
        timeout=900,
    )

    assert len(status(tmp_path / "runs/run").trials) == 3
    assert (tmp_path / "runs/mlflow.db").exists()
    addresses = re.findall(
        r'(\w+)\(\d+,.*(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', (tmp_path / "trace").read_text()
    )
    assert {"bind", "connect"} <= {call for call, _ in addresses}
    assert {(call, address) for call, address in addresses if not is_loopback(address)} == set()


def is_loopback(text):
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
