"""The interpreter of a Python context, for Python 3.8 and later. See interpreter.h."""

from __future__ import annotations

import builtins
import contextlib
import os
import signal
import sys
import traceback

from runsbx_channel import channel, utf8
from runsbx_evaluate import evaluate, main_module, namespace
from runsbx_magics import run_cell_magic, run_magic
from runsbx_results import Adapter, display, forms_of, show_figures

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable, Iterator


def report(error: BaseException) -> None:
    summary = traceback.TracebackException.from_exception(error)
    frames = list(summary.stack)
    # Before the cell's own frames come this file's, and perhaps asyncio's.
    while frames and not frames[0].filename.startswith("<cell "):
        del frames[0]
    summary.stack[:] = [frame for frame in frames if not frame.filename.startswith("<runsbx")]
    channel.send("error", {"name": utf8(type(error).__name__), "message": utf8(text_of(error)),
                           "traceback": utf8("".join(summary.format()))})


def text_of(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return ""


@contextlib.contextmanager
def variables_set(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def attempt(step: Callable[[], None]) -> None:
    try:
        try:
            channel.interruptible = True
            step()
        finally:
            channel.interruptible = False
    except BaseException as error:
        channel.interruptible = False
        if os.getpid() != channel.pid:
            raise
        report(error)
    # A child of os.fork() that runs off the end of its cell must not take the next one.
    if os.getpid() != channel.pid:
        sys.exit()


def run_cell(source: str, count: int) -> None:
    if importlib := sys.modules.get("importlib"):
        importlib.invalidate_caches()  # a module may have been written or installed just now
    if source.lstrip().startswith("%%"):
        value = run_cell_magic(source.lstrip())
    else:
        value = evaluate(source, f"<cell {count}>")
    if value is not None:
        namespace["_"] = value
        channel.send("value", forms_of(value))


def leave(status: object = None) -> None:
    """Unlike the exit() that site provides, this leaves standard input open."""
    raise SystemExit(status)


def main() -> None:
    # Python has started unbuffered, so that C code and child Pythons are. A print() is one write.
    sys.stdout, sys.stderr = (
        open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False) for fd in (1, 2))
    sys.modules["__runsbx__"], sys.modules["__main__"] = sys.modules["__main__"], main_module
    sys.meta_path.insert(0, Adapter())
    sys.argv, sys.path[0] = [""], ""
    vars(builtins).update(display=display, __magic__=run_magic, exit=leave, quit=leave)
    signal.signal(signal.SIGINT, channel.on_interrupt)
    channel.send("ready")
    count = 0
    while cell := channel.receive():
        source, variables = cell
        count += 1
        with variables_set(variables):
            attempt(lambda: run_cell(source, count))
            signal.signal(signal.SIGINT, channel.on_interrupt)
            attempt(show_figures)
        channel.send("done")


main()
