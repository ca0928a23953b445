"""What the areas share."""

import shutil
import subprocess
import time
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
DEPLOY = SOURCE / "tools/deploy"
PATIENCE = 120


class Skip(Exception):
    """This machine lacks something. The argument says what."""


def need(*programs, remedy):
    if missing := [name for name in programs if not shutil.which(name)]:
        raise Skip(f"{', '.join(missing)} not found; {remedy}")


def same(got, wanted):
    assert got == wanted, f"got {got!r}, not {wanted!r}"


def attempt(*command, **options):
    return subprocess.run(command, **(dict(capture_output=True, text=True, timeout=PATIENCE)
                                      | options))


def run(*command, **options):
    result = attempt(*command, **options)
    assert result.returncode == 0, f"{command} failed:\n{result.stdout}{result.stderr}"
    return result.stdout


def until(probe, *servers):
    """The first true result, unless one of the servers ends before."""
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline, "waited in vain"
        for server in servers:
            assert server.poll() is None, f"{server.args} ended with {server.returncode}"
        time.sleep(0.05)
    return result


@dataclass
class Site:
    """A scratch folder, and what is to be undone when the area is done."""

    folder: Path
    stack: ExitStack
    options: Namespace

    def log(self, name):
        return self.folder / f"{name}.log"

    def start(self, name, *command, **options):
        with self.log(name).open("a") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdin=subprocess.DEVNULL,
                                       stdout=log, stderr=log, **options)
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def print_logs(self):
        for log in sorted(self.folder.glob("*.log")):
            print(f"-- {log.name}", *log.read_text(errors="replace").splitlines()[-15:], sep="\n")
