"""The rows of the benchmark. To add one, write a function and list it in WORKLOADS.

A workload prints something that proves its work was done, and leaves its folder as it found it.
One that is more than a single timed command overrides Workload.sample().
"""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from inputs import NEEDLE, Inputs
from timing import Failure, Peer, run


@dataclass
class Workload:
    title: str
    command: list[str]
    expected: str
    samples_per_round: int = 1
    in_mean: bool = True
    peers: tuple[str, ...] | None = None  # All, unless some are named.
    rounds: int | None = None  # A slow row takes no more than these.

    def sample(self, peer: Peer, folder: Path) -> float:
        return peer.time(self.command, folder, self.expected)

    def remark(self) -> str:
        """A line to print under the table, if any."""
        return ""


def shell(script: str) -> list[str]:
    return ["/bin/sh", "-ec", script]


def startup(inputs: Inputs) -> Workload:
    return Workload("start, run true, stop", ["/bin/true"], "", samples_per_round=10, in_mean=False)


@dataclass
class Exec(Workload):
    """In runsbx, the command enters a sandbox that is up. The others have only a fresh start."""

    # Each exec with a fresh start just before it, so that a change of load moves both.
    pairs: list[tuple[float, float]] = field(default_factory=list)

    def sample(self, peer: Peer, folder: Path) -> float:
        if peer.name != "runsbx":
            return super().sample(peer, folder)
        runsbx, name = peer.prefix[0], f"bench-exec-{os.getpid()}"
        entering = replace(peer, prefix=[runsbx, "exec", name, "--"])
        run([runsbx, "run", name, "--detach", "--idle-timeout", "1m"], folder)
        try:
            fresh = super().sample(peer, folder)
            entered = super().sample(entering, folder)
        finally:
            run([runsbx, "delete", name, "--force"], folder)
        self.pairs.append((fresh, entered))
        return entered

    def remark(self) -> str:
        if not self.pairs:
            return ""
        fresh, entered = (median(times) * 1000 for times in zip(*self.pairs))
        return f"runsbx, side by side: exec of true {entered:.1f} ms, a fresh start {fresh:.1f} ms"


def enter(inputs: Inputs) -> Workload:
    return Exec("exec of true, in a live sandbox", ["/bin/true"], "", samples_per_round=10,
                in_mean=False)


@dataclass
class Branch(Workload):
    """Natively, cp -a of a tree. In runsbx, the first fork of a sandbox that has written it."""

    census: str = ""
    times: dict[str, list[float]] = field(default_factory=dict)

    def sample(self, peer: Peer, folder: Path) -> float:
        if peer.name not in ("native", "runsbx"):
            raise Failure("it has no fork")
        seconds = self.copy(peer, folder) if peer.name == "native" else self.fork(peer, folder)
        self.times.setdefault(peer.name, []).append(seconds)
        return seconds

    def check(self, peer: Peer, folder: Path) -> None:
        script = "find copy -type f -printf '%s\\n' | awk '{ n += $1 } END { print NR, n }'"
        peer.time(shell(script), folder, self.census)

    def copy(self, peer: Peer, folder: Path) -> float:
        seconds = peer.time(self.command, folder, "")
        self.check(peer, folder)
        shutil.rmtree(folder / "copy")
        return seconds

    def fork(self, peer: Peer, folder: Path) -> float:
        runsbx, parent, child = peer.prefix[0], f"bench-{os.getpid()}", f"bench-{os.getpid()}-fork"
        names = [parent]
        run([runsbx, "run", parent, "--detach", "--idle-timeout", "1m"], folder)
        try:
            run([runsbx, "exec", parent, "--", *self.command], folder)
            seconds = replace(peer, prefix=[runsbx]).time(["fork", parent, child, "--detach"],
                                                          folder, "")
            names.append(child)
            self.check(replace(peer, prefix=[runsbx, "exec", child, "--"]), folder)
        finally:
            run([runsbx, "delete", "--force", *names], folder)
        return seconds

    def remark(self) -> str:
        if len(self.times) < 2:
            return ""
        copy, forked = (median(self.times[name]) * 1000 for name in ("native", "runsbx"))
        return (f"runsbx fork {forked:.0f} ms, cp -a {copy:.0f} ms: "
                f"{copy / forked:.1f} times as fast")


def branch(inputs: Inputs) -> Workload:
    files, size = 10_000, 52_429
    return Branch(f"fork, {files:,} files, {files * size >> 20} MiB",
                  ["/bin/cp", "-a", inputs.bulk(files, size), "copy"], "", in_mean=False,
                  census=f"{files} {files * size}\n")


def python(inputs: Inputs) -> Workload:
    modules = ("argparse, asyncio, csv, decimal, email.message, http.server, json, logging, "
               "multiprocessing, sqlite3, tarfile, unittest, xml.dom.minidom, zipfile")
    return Workload("Python imports", ["/usr/bin/python3", "-c",
                                       f"import {modules}; print(json.dumps([6 * 7]))"], "[42]\n")


def node(inputs: Inputs) -> Workload:
    return Workload("Node start", [shutil.which("node") or "node", "-p", "6 * 7"], "42\n")


def find(inputs: Inputs) -> Workload:
    tree = inputs.large_tree
    # Asking for the size makes find stat every file.
    return Workload(f"find, {tree.files:,} files",
                    shell(f"find {tree.name} -type f -size +0 | wc -l"), f"{tree.files}\n")


def grep(inputs: Inputs) -> Workload:
    tree = inputs.large_tree
    return Workload(f"grep -r, {tree.files:,} files",
                    shell(f"grep -r {NEEDLE} {tree.name} | wc -l"), f"{tree.needles}\n")


def untar(inputs: Inputs) -> Workload:
    tree = inputs.small_tree
    script = f"mkdir out; tar -xf {inputs.archive(tree)} -C out; rm -rv out | grep -c 'txt.$'"
    return Workload(f"untar and remove, {tree.files:,} files", shell(script), f"{tree.files}\n")


def gcc(inputs: Inputs) -> Workload:
    functions = 40
    script = f"gcc -O2 {inputs.c_program(functions)}; ./a.out; rm a.out"
    return Workload("gcc -O2, link and run", shell(script), f"{functions}\n")


@dataclass
class Audited(Workload):
    """Each run with --audit comes just after one without, so that a change of load moves both."""

    ratios: list[float] = field(default_factory=list)
    records: int = 0

    def sample(self, peer: Peer, folder: Path) -> float:
        if peer.name != "runsbx":
            return super().sample(peer, folder)
        log = folder / "audit.jsonl"
        auditing = replace(peer, prefix=[peer.prefix[0], "--audit", str(log), *peer.prefix[1:]])
        plain = super().sample(peer, folder)
        try:
            audited = super().sample(auditing, folder)
            run([peer.prefix[0], "audit", "verify", str(log)], folder)
            self.records = log.read_bytes().count(b"\n")
        finally:
            log.unlink(missing_ok=True)
        self.ratios.append(audited / plain)
        return audited

    def remark(self) -> str:
        if not self.ratios:
            return ""
        return (f"runsbx, side by side: --audit adds {median(self.ratios) - 1:.1%} to gcc, "
                f"for {self.records:,} records")


def audit(inputs: Inputs) -> Workload:
    plain = gcc(inputs)
    return Audited("the same, with --audit", plain.command, plain.expected, in_mean=False,
                   peers=("native", "runsbx"))


def fork(inputs: Inputs) -> Workload:
    count = 200
    script = f"n=0; while [ $n -lt {count} ]; do /bin/true; n=$((n + 1)); done; echo $n"
    return Workload(f"fork and exec, {count} times", shell(script), f"{count}\n")


def bytewise(inputs: Inputs) -> Workload:
    count = 50_000
    script = f"dd if=/dev/zero of=/dev/null bs=1 count={count} 2>&1 | grep 'records out'"
    return Workload(f"one-byte I/O, {count:,} times", shell(script), f"{count}+0 records out\n")


WORKLOADS: dict[str, Callable[[Inputs], Workload]] = {
    make.__name__: make
    for make in (startup, enter, branch, python, node, find, grep, untar, gcc, audit, fork,
                 bytewise)
}
