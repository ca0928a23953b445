"""The rows for traffic through the relay, to a server on the host's loopback."""

import subprocess
from dataclasses import dataclass
from pathlib import Path

from inputs import Inputs
from timing import Peer, run
from workloads import Workload

NAME = "bench.test"
MEBIBYTES = 1024
CONNECTIONS = 1000


@dataclass
class Traffic(Workload):
    """The client times itself, so start-up does not count."""

    def sample(self, peer: Peer, folder: Path) -> float:
        program, *task = self.command
        if peer.name == "native":
            prefix, host = [], "127.0.0.1"
        else:
            runsbx, *rest = peer.prefix
            prefix = [runsbx, "--allow-net", NAME, "--add-host", f"{NAME}=127.0.0.1", *rest]
            host = NAME
        with subprocess.Popen([program, "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              text=True) as server:
            assert server.stdout
            port = server.stdout.readline().strip()
            return float(run([*prefix, program, host, port, *task], folder))


def traffic(inputs: Inputs, title: str, task: str, amount: int) -> Workload:
    return Traffic(title, [str(inputs.program("traffic")), task, str(amount)], "", in_mean=False,
                   peers=("native", "runsbx"))


def download(inputs: Inputs) -> Workload:
    return traffic(inputs, f"egress, {MEBIBYTES:,} MiB in", "down", MEBIBYTES)


def upload(inputs: Inputs) -> Workload:
    return traffic(inputs, f"egress, {MEBIBYTES:,} MiB out", "up", MEBIBYTES)


def connections(inputs: Inputs) -> Workload:
    return traffic(inputs, f"egress, {CONNECTIONS:,} connections", "many", CONNECTIONS)


EGRESS = {make.__name__: make for make in (download, upload, connections)}
