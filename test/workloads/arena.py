"""Runs one command, natively or under runsbx, where it can harm nothing.

Every run gets namespaces of its own and the same paths: it starts in /tmp/work, and finds the
jobs and runsbx in /tmp/kit. A sandboxed run is isolated like a native one, as the sandbox is
what is in doubt.
"""

import os
import pwd
import shutil
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
KIT = Path("/tmp/kit")
RUNSBX = KIT / "bin/runsbx"
NOBODY = 65534
WRITABLE = ("home", "work")


@dataclass
class Run:
    stdout: str
    stderr: str
    status: int
    seconds: float
    fault: str | None  # Why the run does not count, whatever it printed.

    def problem(self) -> str | None:
        return self.fault or (f"exit status {self.status}" if self.status else None)

    def stderr_tail(self) -> list[str]:
        return self.stderr.splitlines()[-15:]


def search_path() -> str:
    """The system's folders, then those of toolchains that were installed some other way."""
    folders = ["/usr/sbin", "/usr/bin", "/sbin", "/bin"]
    if node := shutil.which("node"):
        folders.append(os.path.dirname(node))
    if shutil.which("rustc"):
        # rustup's proxies look for the toolchain under the real $HOME.
        sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True)
        folders.append(sysroot.strip() + "/bin")
    return ":".join(dict.fromkeys(folders))


def unshare() -> list[str]:
    user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    # Whichever way the runner ends, its runs end with it.
    return ["setpriv", "--pdeathsig", "KILL", "unshare", *user, "--mount", "--net", "--ipc",
            "--uts", "--pid", "--mount-proc", "--fork", "--kill-child"]


def why_unavailable() -> str | None:
    probe = subprocess.run([*unshare(), "true"], capture_output=True, text=True)
    return probe.stderr.strip() if probe.returncode else None


class Arena:
    def __init__(self, folder: Path, runsbx: Path | None, keep: Path | None) -> None:
        """Copies what the runs need, since another user may be unable to read it where it is."""
        self.folder = folder
        self.keep_folder = keep
        self.path = search_path()
        self.kit = folder / "kit"
        shutil.copytree(HERE / "jobs", self.kit / "jobs")
        shutil.copy(HERE / "cpython_cases.py", self.kit)
        if runsbx:
            (self.kit / "bin").mkdir()
            shutil.copy(runsbx, self.kit / "bin/runsbx")
            helpers = runsbx.resolve().parent.parent / "libexec/runsbx"
            if helpers.is_dir():
                shutil.copytree(helpers, self.kit / "libexec/runsbx")
        subprocess.run(["chmod", "-R", "a+rX", self.kit], check=True)

    def keep(self, name: str, content: bytes) -> None:
        if self.keep_folder:
            self.keep_folder.mkdir(parents=True, exist_ok=True)
            (self.keep_folder / name).write_bytes(content)

    def run(self, label: str, command: list[str], deadline: float, *, sandboxed: bool,
            overlay: bool = False, uid: int | None = None) -> Run:
        """`overlay` puts the whole system under a throw-away layer. It and `uid` need root."""
        scratch = self._make_scratch(uid)
        mode = "host" if not overlay else "overlay-unchanged" if sandboxed else "overlay"
        if uid is not None:
            command = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", *command]
        command = [*unshare(), str(HERE / "isolate"), str(scratch), mode, *command]
        environment = {
            "PATH": self.path, "HOME": "/tmp/home", "LANG": "C.UTF-8", "TZ": "UTC",
            "TERM": "xterm", "USER": pwd.getpwuid(os.geteuid() if uid is None else uid).pw_name,
        }

        run = execute(command, environment, deadline)
        left = [path for name in WRITABLE for path in (scratch / "tmp" / name).iterdir()]
        if sandboxed and left:
            run.fault = f"it wrote {left[0].relative_to(scratch)} to the host"
        self.keep(f"{label}.stdout", run.stdout.encode())
        self.keep(f"{label}.stderr", run.stderr.encode())
        return run

    def _make_scratch(self, uid: int | None) -> Path:
        scratch = Path(tempfile.mkdtemp(dir=self.folder))
        (scratch / "private").mkdir()
        shutil.copytree(self.kit, scratch / "tmp/kit", copy_function=os.link)
        (scratch / "tmp").chmod(0o1777)
        for name in WRITABLE:
            (scratch / "tmp" / name).mkdir()
            if uid is not None:
                os.chown(scratch / "tmp" / name, uid, uid)
        return scratch


def execute(command: list[str], environment: dict[str, str], deadline: float) -> Run:
    start = time.monotonic()
    fault = None
    with subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, errors="replace",
                          start_new_session=True) as process:
        try:
            stdout, stderr = process.communicate(timeout=deadline)
        except subprocess.TimeoutExpired:
            fault = f"not finished after {deadline:g} s"
            process.kill()
            stdout, stderr = process.communicate()
    return Run(stdout, stderr, process.returncode, time.monotonic() - start, fault)
