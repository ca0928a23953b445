"""Rows beside the eight: real jobs, a repeated stat, and many sandboxes in a row."""

import shlex
import shutil
import socket
from dataclasses import replace
from pathlib import Path

from inputs import Inputs
from timing import Peer, run
from workloads import Workload, shell

SOURCE = Path(__file__).resolve().parents[2]

# The other peers would take many minutes over these.
QUICK_PEERS = ("native", "runsbx", "bubblewrap")


def job(title: str, command: list[str], expected: str, rounds: int | None = None) -> Workload:
    return Workload(title, command, expected, in_mean=False, peers=QUICK_PEERS, rounds=rounds)


def make(inputs: Inputs) -> Workload:
    for name in "platform", "fs", "net", "sentry", "tools":
        shutil.copytree(SOURCE / name, inputs.folder / "source" / name)
    shutil.copy(SOURCE / "Makefile", inputs.folder / "source")
    script = "make -s -j2 -C source BUILD=../built; ls built/bin; rm -r built"
    return job("make -j2 of runsbx", shell(script), "runsbx\n", rounds=2)


def git(inputs: Inputs) -> Workload:
    tree = inputs.large_tree
    command = f"git --git-dir=history --work-tree={tree.name} -c gc.auto=0"
    # The pause makes the index newer than every file, or git would read them all each time.
    run(shell(f"{command} init -q; {command} add .; sleep 1; "
              f"{command} -c user.name=bench -c user.email=bench@example.com commit -qm all; "
              f"{command} status"), inputs.folder)
    return job(f"git status, {tree.files:,} files", shell(f"{command} status | tail -n 1"),
               "nothing to commit, working tree clean\n")


def pandas(inputs: Inputs) -> Workload:
    script = ("import os, pandas\n"
              "frame = pandas.DataFrame({'key': [n % 7 for n in range(100_000)], 'value': 1})\n"
              "frame.to_csv('frame.csv')\n"
              "print(pandas.read_csv('frame.csv').groupby('key').value.sum().sum())\n"
              "os.remove('frame.csv')")
    return job("a pandas script", ["/usr/bin/python3", "-c", script], "100000\n")


def redis(inputs: Inputs) -> Workload:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    count, cli = 50_000, f"redis-cli -p {port}"
    script = (f"redis-server --bind 127.0.0.1 --port {port} --save '' >/dev/null & "
              f"until {cli} ping >/dev/null 2>&1; do sleep 0.01; done; "
              f"redis-benchmark -p {port} -t incr -n {count} -q >/dev/null; "
              f"{cli} get counter:__rand_int__; {cli} shutdown; wait")
    return job(f"Redis, {count:,} requests", shell(script), f"{count}\n")


def stat(inputs: Inputs) -> Workload:
    count = 500_000
    return job(f"one stat, {count:,} times",
               shell(f"{inputs.program('probe')} stat {count} >/dev/null; echo $?"), "0\n")


class Crowd(Workload):
    """Each of many runs of the command gets a sandbox of its own."""

    COUNT = 1000
    AT_ONCE = 50

    def sample(self, peer: Peer, folder: Path) -> float:
        each = shlex.join([*peer.prefix, *self.command])
        script = f"seq {self.COUNT} | xargs -P {self.AT_ONCE} -n 1 {each} | wc -l"
        return replace(peer, prefix=[]).time(shell(script), folder, self.expected)


def crowd(inputs: Inputs) -> Workload:
    return Crowd(f"{Crowd.COUNT:,} sandboxes, {Crowd.AT_ONCE} at a time", ["/bin/echo"],
                 f"{Crowd.COUNT}\n", in_mean=False, peers=QUICK_PEERS, rounds=3)


JOBS = {row.__name__: row for row in (stat, make, git, pandas, redis, crowd)}
