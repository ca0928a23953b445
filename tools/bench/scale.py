"""Figures about runsbx alone: what idle sandboxes cost, and how costs grow with size."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from inputs import Inputs
from timing import ENVIRONMENT, Failure, Peer

IDLE_SANDBOXES = 1000
SETTLING_SECONDS = 6  # The sentry takes two samples to see that nothing runs.
WATCHED_SECONDS = 10

SIZES = {"files": 10_000, "folder": 10_000, "processes": 200, "threads": 200}
GROWTH_ROUNDS = 3


def children(pid: int) -> list[int]:
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def holding(peer: Peer, command: list[str], folder: Path) -> Iterator[tuple[str, list[int]]]:
    """Yields a command's first line and runsbx's own processes, while it waits for its input."""
    with subprocess.Popen([*peer.prefix, *command], cwd=folder, env=ENVIRONMENT, text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        line = process.stdout.readline() if process.stdout else ""
        if not line:
            raise Failure(f"{command[0]} printed nothing")
        yield line, [process.pid, *children(process.pid)]
        process.communicate()


def kibibytes(pids: list[int], field: str) -> int:
    """Of a field of smaps_rollup. A helper that has just ended has none."""
    total = 0
    for pid in pids:
        try:
            lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
        except (FileNotFoundError, ProcessLookupError):
            continue
        total += sum(int(line.split()[1]) for line in lines if line.startswith(f"{field}:"))
    return total


def cpu_nanoseconds(pids: list[int]) -> int:
    # The id of another process's CPU clock, as clock_getcpuclockid() makes it.
    return sum(time.clock_gettime_ns(~pid << 3 | 2) for pid in pids)


def idle(peer: Peer, inputs: Inputs) -> None:
    with ExitStack() as stack:
        command = ["/bin/sh", "-c", "echo up; exec cat"]
        pids = [pid for _ in range(IDLE_SANDBOXES)
                for pid in stack.enter_context(holding(peer, command, inputs.folder))[1]]
        time.sleep(SETTLING_SECONDS)
        before = cpu_nanoseconds(pids)
        time.sleep(WATCHED_SECONDS)
        used = cpu_nanoseconds(pids) - before
        print(f"\n{IDLE_SANDBOXES:,} idle sandboxes: "
              f"{kibibytes(pids, 'Pss') / IDLE_SANDBOXES:.0f} KiB of PSS each in runsbx's own "
              f"processes, which used {used / 1e6:.1f} ms of CPU in {WATCHED_SECONDS} s in all")


def cost(peer: Peer, inputs: Inputs, kind: str, count: int) -> tuple[float, float]:
    """Microseconds, and KiB of runsbx's own memory."""
    command, samples = [str(inputs.program("probe")), kind, str(count)], []
    for _ in range(GROWTH_ROUNDS):
        with holding(peer, command, inputs.folder) as (line, pids):
            samples.append((int(line) / 1000, kibibytes(pids, "Pss_Anon") +
                            kibibytes(pids, "Pss_Shmem")))
    return median(spent for spent, _ in samples), median(held for _, held in samples)


def growth(peer: Peer, inputs: Inputs) -> None:
    _, base = cost(peer, inputs, "stat", 0)
    print(f"\n{'For each one of':<24}{'µs':>8}{'KiB':>8}{'of ten times as many':>24}")
    for kind, count in SIZES.items():
        spent, held = cost(peer, inputs, kind, count)
        more_spent, more_held = cost(peer, inputs, kind, 10 * count)
        title = f"{count:,} {'files in one folder' if kind == 'folder' else kind}"
        print(f"{title:<28}{spent / count:>4.0f}{(held - base) / count:>8.2f}"
              f"{more_spent / spent / 10:>10.2f} x time, "
              f"{(more_held - base) / (held - base) / 10:.2f} x memory")


SCALE_FIGURES: dict[str, Callable[[Peer, Inputs], None]] = {"idle": idle, "growth": growth}
