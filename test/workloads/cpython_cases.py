"""Usage: cpython_cases.py MODULE[.CLASS[.CASE]]

Runs cases of CPython's suite, and prints ["CASE", "OUTCOME"] for each; tracebacks go to standard
error. Every case has a process of its own, so one that hangs or crashes costs no other.
"""

import importlib
import json
import os
import re
import signal
import sys
import tempfile
import traceback
import unittest
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from test import support
from test.support import os_helper

CASE_DEADLINE = 60

# The classes of test_socket that cover something other than Unix sockets, TCP and UDP.
OTHER_PROTOCOLS = re.compile(
    r"\.test_socket\.\w*(CAN|ISOTP|J1939|RDS|VSOCK|QIPCRTR|Bluetooth|TIPC|SCTP|UDPLITE|Crypto)")


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def load(selection: str) -> list[unittest.TestCase]:
    name = selection.partition(".")[0]
    # test_socketserver asks for this to use loopback. Elsewhere it means the internet.
    support.use_resources = ["network"] if name == "test_socketserver" else []
    support.verbose = 0
    suite = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module(f"test.{name}"))
    return [case for case in flatten(suite) if not OTHER_PROTOCOLS.search(case.id())
            and (selection == name or f"{case.id()}.".startswith(f"test.{selection}."))]


def run_here(case: unittest.TestCase) -> str:
    result = unittest.TestResult()
    unittest.TestSuite([case]).run(result)  # A suite also runs the class's and module's set-up.
    if traces := "".join(trace for _, trace in result.errors + result.failures):
        print(f"==== {case.id()}\n{traces}", file=sys.stderr)
        causes = re.findall(r"^[\w.]+(?:Error|Exception)\b.*", traces, re.MULTILINE)
        return "failed: " + (causes or traces.splitlines())[-1][:150]
    if result.skipped:
        return f"skipped: {result.skipped[0][1]}"
    return "passed" if result.wasSuccessful() else "failed: an unexpected success"


def wait_with_deadline(child: int) -> int:
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.alarm(CASE_DEADLINE)
    _, status = os.waitpid(child, 0)
    signal.alarm(0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    return os.waitstatus_to_exitcode(status)


def run_in_child(case: unittest.TestCase, outcome_file: Path, report: TextIO) -> str:
    outcome_file.write_text("")
    child = os.fork()
    if child == 0:
        try:
            report.close()
            outcome_file.write_text(run_here(case))
            sys.stdout.flush()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    status = wait_with_deadline(child)
    if status == -signal.SIGKILL:
        return f"killed, or not finished after {CASE_DEADLINE} s"
    return outcome_file.read_text() or f"ended early, with status {status}"


def empty_working_folder() -> None:
    """The cases of a module all use the same file names, and one that failed may leave them."""
    for path in Path().iterdir():
        if path.is_dir() and not path.is_symlink():
            os_helper.rmtree(path)
        else:
            path.unlink()


def main() -> None:
    report = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    outcome_file = Path(tempfile.mkdtemp()) / "outcome"
    for case in load(sys.argv[1]):
        outcome = run_in_child(case, outcome_file, report)
        print(json.dumps([case.id().removeprefix("test."), outcome]), file=report, flush=True)
        empty_working_folder()


if __name__ == "__main__":
    main()
