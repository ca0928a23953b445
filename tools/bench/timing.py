"""Times one command, and refuses to put a time on one that went wrong."""

import os
import signal
import subprocess
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

DEADLINE = 120
ENVIRONMENT = {"PATH": "/usr/bin:/bin", "LANG": "C"}


class Failure(Exception):
    """A run, or a peer, that yields no figure. The argument says why."""


@dataclass
class Peer:
    """A way to run a command."""

    name: str
    version: str
    prefix: list[str]
    # Entered and left around every run, within its time.
    setting: Callable[[], AbstractContextManager[None]] = nullcontext
    note: str = ""

    def time(self, command: list[str], folder: Path, expected: str) -> float:
        """Seconds from start to exit, of a run that must succeed and print `expected`."""
        start = time.perf_counter()
        with self.setting():
            output = run([*self.prefix, *command], folder)
        seconds = time.perf_counter() - start
        if output != expected:
            raise Failure(f"printed {output[:60]!r}, not {expected[:60]!r}")
        return seconds


def expire(number: int, frame: object) -> None:
    raise Failure(f"not finished after {DEADLINE} s")


def run(command: list[str], folder: Path) -> str:
    """The output of a command that must succeed."""
    try:
        process = subprocess.Popen(command, cwd=folder, env=ENVIRONMENT, stdin=subprocess.DEVNULL,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                                   errors="replace", start_new_session=True)
    except OSError as error:
        raise Failure(f"{command[0]}: {error.strerror}") from error

    # Given a timeout, subprocess polls for the exit, which would blur a start-up time.
    signal.signal(signal.SIGALRM, expire)
    signal.alarm(DEADLINE)
    try:
        output, errors = process.communicate()
    finally:
        signal.alarm(0)
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    if process.returncode != 0:
        raise Failure(": ".join([f"exit status {process.returncode}", *errors.splitlines()[:1]]))
    return output
