"""Runs a job natively and in the sandbox, and compares what it printed.

A job is an executable file that prints deterministic results and exits with 0, or with 77 and a
reason on standard error if this machine cannot run it. Its folder says how it is run:

    jobs/           as the caller, wholly in the sandbox
    jobs/root/      as root over a throw-away overlay; in the sandbox with --user root, for a
                    caller that is root and for one that is not
    jobs/terminal/  outside, playing the person at a terminal; its arguments are the words that
                    put a command in the sandbox
    jobs/egress/    outside too, with the same arguments, playing the servers

A line `artifact NAME BASE64` carries a file out, to be compared by digest and saved by --keep.
"""

import base64
import difflib
import hashlib
import os
from pathlib import Path

from arena import HERE, KIT, NOBODY, RUNSBX, Arena, Run
from verdict import FAIL, PASS, SKIP, Verdict

DEADLINE = 120
CANNOT_RUN = 77

JOBS = {path.stem: path.relative_to(HERE) for path in sorted((HERE / "jobs").rglob("*"))
        if path.is_file() and os.access(path, os.X_OK)}


def results(arena: Arena, label: str, run: Run) -> list[str]:
    lines = []
    for line in run.stdout.splitlines():
        match line.split(" "):
            case ["artifact", name, encoded] if not run.problem():
                content = base64.b64decode(encoded)
                arena.keep(f"{label}.{Path(name).name}", content)
                line = f"{name}: sha256 {hashlib.sha256(content).hexdigest()}"
        lines.append(line)
    return lines


def sandbox_command(job: Path) -> list[str]:
    match job.parent.name:
        case "root":
            return [str(RUNSBX), "--user", "root", "--", str(KIT / job)]
        case "terminal" | "egress":
            return [str(KIT / job), str(RUNSBX), "--"]
    return [str(RUNSBX), "--", str(KIT / job)]


def judge(name: str, native: Run, wanted: list[str], run: Run, got: list[str]) -> Verdict:
    if not run.problem() and got == wanted:
        return Verdict(PASS, name, f"{native.seconds:.1f} s native, {run.seconds:.1f} s sandboxed")
    diff = difflib.unified_diff(wanted, got, "native", "sandbox", n=1, lineterm="")
    details = [line[:200] for line in diff][:30] + run.stderr_tail()
    return Verdict(FAIL, name, f"in the sandbox: {run.problem() or 'other results'}", details)


def compare(arena: Arena, name: str, native_only: bool) -> list[Verdict]:
    job = JOBS[name]
    needs_root = job.parent.name == "root"
    if needs_root and os.geteuid() != 0:
        return [Verdict(SKIP, name, "only root can make the native run to compare with")]

    label = f"{name}.native"
    native = arena.run(label, [str(KIT / job)], DEADLINE, sandboxed=False, overlay=needs_root)
    if native.status == CANNOT_RUN:
        return [Verdict(SKIP, name, native.stderr.strip())]
    wanted = results(arena, label, native)
    if native.problem() or not wanted:
        problem = native.problem() or "it printed nothing"
        return [Verdict(FAIL, name, f"natively: {problem}", native.stderr_tail())]
    if native_only:
        return [Verdict(PASS, name, f"{native.seconds:.1f} s native", wanted)]

    callers = {name: None} | ({f"{name}-unprivileged": NOBODY} if needs_root else {})
    verdicts = []
    for title, uid in callers.items():
        label = f"{title}.sandbox"
        run = arena.run(label, sandbox_command(job), DEADLINE, sandboxed=True,
                        overlay=needs_root, uid=uid)
        verdicts.append(judge(title, native, wanted, run, results(arena, label, run)))
    return verdicts
