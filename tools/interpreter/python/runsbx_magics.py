"""The lines and cells of IPython's that start with ! or %."""

from __future__ import annotations

import os
import re
import sys
import time

from runsbx_evaluate import evaluate, namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable


class UsageError(Exception):
    pass


def expand(line: str, scope: dict[str, Any]) -> str:
    """Fills in {expression} and $name. What Python cannot make sense of is the shell's."""
    def fill(match: re.Match[str]) -> str:
        try:
            return str(eval(match[1], scope) if match[1] else scope[match[2]])
        except Exception:
            return match[0]
    return re.sub(r"(?<![$'])\{([^{}]+)\}|\$(\w+)", fill, line)


def shell(command: str, capture: bool = False) -> list[str] | None:
    import shutil
    import subprocess
    sys.stdout.flush()
    done = subprocess.run(command, shell=True, executable=shutil.which("bash"),
                          stdout=subprocess.PIPE if capture else None)
    namespace["_exit_code"] = done.returncode
    return done.stdout.decode(errors="replace").splitlines() if capture else None


def magic_pip(line: str) -> None:
    import shlex
    import site
    shell(f"{shlex.quote(sys.executable)} -m pip {line}")
    # Python looks for the user's own packages only if their folder was there when it started.
    if site.ENABLE_USER_SITE and os.path.isdir(folder := site.getusersitepackages()):
        site.addsitedir(folder)


def magic_cd(line: str) -> None:
    os.chdir(os.path.expanduser(line.strip("'\"") or "~"))
    print(os.getcwd())


def magic_env(line: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", line, maxsplit=1)
    if value:
        os.environ[name] = value[0]
        return None
    return os.environ[name] if name else dict(os.environ)


def magic_time(source: str) -> object:
    start = time.perf_counter()
    value = evaluate(source, "<timed>")
    print(f"Wall time: {time.perf_counter() - start:.3g} s")
    return value


def magic_run(line: str) -> None:
    import runpy
    import shlex
    arguments, sys.argv = sys.argv, shlex.split(line)
    try:
        made = runpy.run_path(sys.argv[0], run_name="__main__")
    finally:
        sys.argv = arguments
    namespace.update({name: value for name, value in made.items() if not name.startswith("__")})


def magic_reset(line: str) -> None:
    for name in [name for name in namespace if not name.startswith("__")]:
        del namespace[name]


LINE_MAGICS: dict[str, Callable[[str], object]] = {
    "pip": magic_pip, "cd": magic_cd, "env": magic_env, "set_env": magic_env, "time": magic_time,
    "run": magic_run, "reset": magic_reset, "pwd": lambda line: os.getcwd(),
}
SHELL_MAGICS = ("ls", "cat", "cp", "mv", "rm", "mkdir", "rmdir")
# These set up a notebook's display, of which there is none.
IGNORED_MAGICS = ("matplotlib", "config")


def run_magic(line: str, assigned: bool) -> object:
    scope = {**namespace, **sys._getframe(1).f_locals}
    if line.startswith("!"):
        return shell(expand(line[1:], scope), capture=assigned)
    name, _, rest = line.lstrip("%").partition(" ")
    if name in SHELL_MAGICS:
        return shell(expand(line[1:], scope), capture=assigned)
    if name in IGNORED_MAGICS:
        return None
    if name not in LINE_MAGICS:
        known = " %".join(sorted((*LINE_MAGICS, *SHELL_MAGICS, *IGNORED_MAGICS)))
        raise UsageError(f"there is no %{name} here, only %{known}")
    return LINE_MAGICS[name](rest.strip() if name == "time" else expand(rest.strip(), scope))


def run_cell_magic(source: str) -> object:
    line, _, body = source.partition("\n")
    name, *arguments = line[2:].split() or [""]
    if name == "time":
        return magic_time(body)
    if name in ("bash", "sh"):
        import subprocess
        subprocess.run([name, "-c", body, name, *arguments], check=True)
    elif name == "writefile" and arguments:
        with open(os.path.expanduser(arguments[-1]), "a" if "-a" in arguments else "w",
                  encoding="utf-8") as file:
            file.write(body)
    else:
        raise UsageError(f"there is no {line} here, only %%bash %%sh %%time %%writefile FILE")
    return None
