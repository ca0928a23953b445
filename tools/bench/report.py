"""Prints the figures, and what a reader needs in order to judge them."""

import os
import platform
import re
from dataclasses import dataclass, field
from pathlib import Path
from statistics import geometric_mean, median

from timing import Peer, run
from workloads import Workload


@dataclass
class Row:
    """A workload's times by peer. A peer that failed once has a reason and no times."""

    workload: Workload
    times: dict[str, list[float]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)

    def ratio(self, peer: str) -> float | None:
        if peer not in self.times or "native" not in self.times:
            return None
        return median(self.times[peer]) / median(self.times["native"])


def proc_field(file: str, name: str) -> str:
    found = re.search(rf"^{name}\s*:\s*(.*)", Path("/proc", file).read_text(), re.MULTILINE)
    return found[1] if found else "0"


def print_setting(peers: list[Peer], folder: Path) -> None:
    cores = len(os.sched_getaffinity(0))
    memory = int(proc_field("meminfo", "MemTotal").split()[0]) / 2**20
    file_system = run(["df", "--output=fstype", "."], folder).split()[-1]
    print(f"{proc_field('cpuinfo', 'model name')}, {cores} cores, {memory:.0f} GiB; "
          f"load average {os.getloadavg()[0]:.1f} at the start")
    print(f"Linux {platform.release()}, {platform.freedesktop_os_release()['PRETTY_NAME']}, "
          f"uid {os.geteuid()}, files on {file_system}")
    for peer in peers:
        if peer.version:
            print(f"{peer.name} {peer.version}" + (f": {peer.note}" if peer.note else ""))


def print_line(title: str, native: str, cells: list[str]) -> None:
    print(f"{title:<32}{native:>10}" + "".join(f"{cell:>12}" for cell in cells))


def mean_ratio(rows: list[Row], peer: str) -> str:
    """A mean over fewer rows than its neighbours' would mislead, so there is none."""
    ratios = [ratio for row in rows if (ratio := row.ratio(peer))]
    return f"{geometric_mean(ratios):.2f}" if len(ratios) == len(rows) else "-"


def print_table(rows: list[Row], peers: list[Peer], rounds: int) -> None:
    others = [peer.name for peer in peers if peer.name != "native"]
    print(f"\nMedians of {rounds} rounds, as multiples of native. Every time includes starting "
          "and stopping the sandbox.\n")
    print_line("", "native", others)
    for row in rows:
        times = row.times.get("native")
        print_line(row.workload.title, f"{median(times) * 1000:.1f} ms" if times else "-",
                   [mean_ratio([row], peer) for peer in others])
    counted = [row for row in rows if row.workload.in_mean]
    if len(counted) > 1:
        print_line(f"geometric mean of {len(counted)} workloads", "",
                   [mean_ratio(counted, peer) for peer in others])
    for row in rows:
        if remark := row.workload.remark():
            print(remark)
        for peer, reason in row.failures.items():
            print(f"{peer} failed at '{row.workload.title}': {reason}")
