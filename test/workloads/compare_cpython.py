"""Of the cases of CPython's own suite that pass natively, counts those that pass in the sandbox."""

import json
from dataclasses import dataclass

from arena import KIT, RUNSBX, Arena, Run
from verdict import FAIL, PASS, Verdict

DEADLINE = 300
REQUIRED_PERCENT = 99.5

# The slowest come first, so that the others fill the time they sleep.
MODULES = ("test_signal", "test_socket", "test_subprocess", "test_threading", "test_selectors",
           "test_os", "test_posix", "test_shutil", "test_tempfile", "test_pathlib", "test_fcntl",
           "test_mmap", "test_pty", "test_socketserver")

PASSED = "passed"
NEVER_RAN = "never ran"


@dataclass
class Tally:
    selection: str
    native: int  # The cases that pass natively.
    lost: dict[str, str]  # Those of them that do not in the sandbox, and what happened instead.
    seconds: str
    trouble: Verdict | None = None  # A run that did not reach its end.

    def losses(self) -> list[str]:
        lines = [f"{case}: {why}" for case, why in self.lost.items() if why != NEVER_RAN]
        if unreached := len(self.lost) - len(lines):
            lines.append(f"{self.selection}: {unreached} cases {NEVER_RAN}")
        return lines

    def __str__(self) -> str:
        kept = self.native - len(self.lost)
        return f"      {self.selection:<24} {kept} of {self.native} cases; {self.seconds}"


def is_selection(name: str) -> bool:
    return name.partition(".")[0] in MODULES


def outcomes(run: Run) -> dict[str, str]:
    # A run that was cut short may end in half a line.
    return dict(json.loads(line) for line in run.stdout.split("\n")[:-1])


def compare(arena: Arena, selection: str, native_only: bool) -> Tally:
    command = ["/usr/bin/python3", "-B", str(KIT / "cpython_cases.py"), selection]
    native = arena.run(f"{selection}.native", command, DEADLINE, sandboxed=False)
    passing = [case for case, outcome in outcomes(native).items() if outcome == PASSED]
    tally = Tally(selection, len(passing), {}, f"{native.seconds:.1f} s native")
    if native.problem() or not passing:
        problem = native.problem() or "no case passes"
        tally.trouble = Verdict(FAIL, selection, f"natively: {problem}", native.stderr_tail())
    if tally.trouble or native_only:
        return tally

    run = arena.run(f"{selection}.sandbox", [str(RUNSBX), "--", *command], DEADLINE,
                    sandboxed=True)
    got = outcomes(run)
    tally.lost = {case: got.get(case, NEVER_RAN) for case in passing if got.get(case) != PASSED}
    tally.seconds += f", {run.seconds:.1f} s sandboxed"
    if run.problem():
        tally.trouble = Verdict(FAIL, selection, f"in the sandbox: {run.problem()}",
                                run.stderr_tail())
    return tally


def judge(tallies: list[Tally]) -> list[Verdict]:
    """The share is taken over all the modules together."""
    native = sum(tally.native for tally in tallies)
    kept = native - sum(len(tally.lost) for tally in tallies)
    lost = [line for tally in tallies for line in tally.losses()]
    percent = 100 * kept / native if native else 0
    summary = f"{kept} of {native} cases, {percent:.2f}% (at least {REQUIRED_PERCENT}% must pass)"
    share = Verdict(PASS if percent >= REQUIRED_PERCENT else FAIL, "cpython", summary, lost)
    return [*(tally.trouble for tally in tallies if tally.trouble), share]
