"""The interpreter of a Python context, for Python 3.8 and later. See interpreter.h."""

from __future__ import annotations

import ast
import builtins
import contextlib
import io
import linecache
import os
import re
import signal
import sys
import threading
import time
import traceback
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

CELLS_FD, EVENTS_FD = 240, 241
MAX_JSON_ITEMS = 100_000
CO_COROUTINE = 0x80
OWN_FILE = sys._getframe().f_code.co_filename

# The frame for each form of a result, with its media type and the method that makes it.
FORMS = {
    "text": ("text/plain", None),
    "html": ("text/html", "_repr_html_"),
    "markdown": ("text/markdown", "_repr_markdown_"),
    "svg": ("image/svg+xml", "_repr_svg_"),
    "latex": ("text/latex", "_repr_latex_"),
    "javascript": ("application/javascript", "_repr_javascript_"),
    "png": ("image/png", "_repr_png_"),
    "jpeg": ("image/jpeg", "_repr_jpeg_"),
    "pdf": ("application/pdf", "_repr_pdf_"),
    "json": ("application/json", "_repr_json_"),
}


class Channel:
    """The pipes to the keeper, and the interrupts that must never cut a frame in two."""

    def __init__(self) -> None:
        os.set_inheritable(CELLS_FD, False)
        os.set_inheritable(EVENTS_FD, False)
        self.cells = open(CELLS_FD, "rb")
        self.events = open(EVENTS_FD, "wb")
        self.pid = os.getpid()
        self.lock = threading.RLock()
        self.interruptible = False
        self.writer: threading.Thread | None = None
        self.postponed = False

    def on_interrupt(self, number: int, frame: object) -> None:
        if self.writer is threading.main_thread():
            self.postponed = True
        elif self.interruptible:
            raise KeyboardInterrupt

    def receive(self) -> tuple[str, dict[str, str]] | None:
        variables: dict[str, str] = {}
        while header := self.cells.readline():
            kind, size = header.split()
            text = self.cells.read(int(size)).decode()
            if kind == b"code":
                return text, variables
            name, _, value = text.partition("=")
            variables[name] = value
        return None

    def send(self, end: str, parts: dict[str, bytes] | None = None) -> None:
        if os.getpid() != self.pid:
            return
        for stream in sys.stdout, sys.stderr:
            with contextlib.suppress(Exception):
                stream.flush()
        with self.lock:
            self.writer = threading.current_thread()
            try:
                for kind, data in {**(parts or {}), end: b""}.items():
                    self.events.write(b"%s %d\n%s" % (kind.encode(), len(data), data))
                self.events.flush()
            finally:
                self.writer = None
            if self.postponed:
                self.postponed = False
                self.on_interrupt(signal.SIGINT, None)


channel = Channel()
main_module = types.ModuleType("__main__")
namespace = vars(main_module)


def utf8(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


# Results

def is_instance(value: object, module: str, name: str) -> bool:
    """Like isinstance(), for a class that may never have been imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def plain_json(value: Any, lenient: bool) -> Any:
    """What JSON can hold of a value. Missing numbers become null."""
    if isinstance(value, dict):
        return {str(key): plain_json(item, lenient) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain_json(item, lenient) for item in value]
    if is_instance(value, "numpy", "generic"):
        value = value.item()
    if isinstance(value, float):
        return value if abs(value) < float("inf") else None
    if value is None or isinstance(value, (int, str)):
        return value
    if str(value) in ("NaT", "<NA>"):
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if not lenient:
        raise TypeError(f"JSON cannot hold a {type(value).__name__}")
    return str(value)


def encode(form: str, data: Any) -> bytes:
    if form in ("json", "data"):
        import json
        return json.dumps(plain_json(data, lenient=form == "data")).encode()
    if form in ("png", "jpeg", "pdf") and isinstance(data, str):
        import binascii
        return binascii.a2b_base64(data)
    return utf8(data) if isinstance(data, str) else bytes(memoryview(data))


def call_method(value: object, name: str, **arguments: object) -> Any:
    # Asking the type leaves out classes themselves, and objects that claim to have anything.
    if not hasattr(type(value), name):
        return None
    data = getattr(value, name)(**arguments)
    return data[0] if isinstance(data, tuple) else data  # the rest is metadata


def forms_of_bundle(bundle: dict[str, Any]) -> dict[str, bytes]:
    return {form: encode(form, bundle[media]) for form, (media, _) in FORMS.items()
            if bundle.get(media) is not None}


def png_of_figure(figure: Any) -> bytes:
    picture = io.BytesIO()
    figure.savefig(picture, format="png", bbox_inches="tight")
    return picture.getvalue()


@contextlib.contextmanager
def optional(what: str) -> Iterator[None]:
    """One form that fails must not cost the others."""
    try:
        yield
    except NotImplementedError:
        pass
    except Exception as error:
        print(f"{what} failed: {type(error).__name__}: {error}", file=sys.stderr)


def forms_of(value: Any) -> dict[str, bytes]:
    forms = {"text": utf8(repr(value))}
    for form, (_, method) in FORMS.items():
        with optional(method or form):
            if method and (data := call_method(value, method)) is not None:
                forms[form] = encode(form, data)
    with optional("_repr_mimebundle_"):
        bundle = call_method(value, "_repr_mimebundle_", include=None, exclude=None)
        forms.update(forms_of_bundle(bundle or {}))
    if is_instance(value, "matplotlib.figure", "Figure"):
        forms["png"] = png_of_figure(value)
        if pyplot := sys.modules.get("matplotlib.pyplot"):
            pyplot.close(value)
    with contextlib.suppress(Exception):
        if is_instance(value, "pandas", "DataFrame") and value.size <= MAX_JSON_ITEMS:
            forms["data"] = encode("data", {name: list(rows) for name, rows in value.items()})
        elif isinstance(value, (dict, list)) and len(value) <= MAX_JSON_ITEMS:
            forms.setdefault("json", encode("json", value))
    return forms


def display(*values: Any, raw: bool = False, **ignored: object) -> None:
    """Adds each value to the cell's results. With raw, a value maps media types to data."""
    for value in values:
        channel.send("display", forms_of_bundle(value) if raw else forms_of(value))


def show_figures(*ignored: object, **also_ignored: object) -> None:
    """Adds the open figures to the cell's results, and closes them."""
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        try:
            for figure in map(pyplot.figure, pyplot.get_fignums()):
                if len(figure.get_children()) > 1:  # one is the background
                    display(figure)
        finally:
            pyplot.close("all")


def show_self(self: object, *ignored: object, **also_ignored: object) -> None:
    display(self)


class Adapter:
    """An import hook. It makes libraries that would open a window add a result instead."""

    CHANGES: dict[str, Callable[[Any], None]] = {
        "matplotlib.pyplot": lambda module: setattr(module, "show", show_figures),
        "matplotlib.figure": lambda module: setattr(module.Figure, "show", show_self),
        "PIL.Image": lambda module: setattr(module.Image, "show", show_self),
        "IPython.display": lambda module: setattr(module, "display", display),
    }

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name not in self.CHANGES:
            return None
        from importlib.machinery import PathFinder
        spec: Any = PathFinder.find_spec(name, path, target)
        if spec and isinstance(spec.origin, str) and spec.origin.endswith(".py"):
            load = spec.loader.exec_module

            def load_and_change(module: Any) -> None:
                load(module)
                self.CHANGES[name](module)
            spec.loader.exec_module = load_and_change
        return spec


# The lines of IPython's that start with ! or %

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
    name, _, rest = line[1:].partition(" ")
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


MAGIC_LINE = re.compile(r"(\s*)([\w.]+\s*=\s*)?(!.*|%[a-z].*)", re.S)


def parse(source: str, name: str) -> ast.Module:
    """A line is magic only where Python rejects it, so strings and operators are left alone."""
    lines = source.split("\n")
    while True:
        try:
            tree: ast.Module = compile("\n".join(lines), name, "exec", ast.PyCF_ONLY_AST, True)
            return tree
        except SyntaxError as error:
            at = (error.lineno or 0) - 1
            if not 0 <= at < len(lines) or not (match := MAGIC_LINE.fullmatch(lines[at])):
                raise
        indent, target, magic = match.groups("")
        last = at
        while magic.endswith("\\") and last + 1 < len(lines):
            last += 1
            magic, lines[last] = magic[:-1] + lines[last], ""
        lines[at] = f"{indent}{target}__magic__({magic!r}, {bool(target)})"


# Cells

class Awaiter:
    """One event loop for all cells, so that tasks and connections last from one to the next."""

    def __init__(self) -> None:
        self.loop: Any = None

    def run(self, coroutine: Any) -> object:
        import asyncio
        if not self.loop or self.loop.is_closed():
            self.loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self.loop)
        task = self.loop.create_task(coroutine)
        try:
            return self.loop.run_until_complete(task)
        finally:
            if task.cancel():
                self.loop.run_until_complete(asyncio.wait([task]))


awaiter = Awaiter()


def evaluate(source: str, name: str) -> object:
    """Runs the source, and returns the value of its last expression unless a semicolon ends it."""
    if source.lstrip().startswith("%%"):
        return run_cell_magic(source.lstrip())
    linecache.cache[name] = (len(source), None, [f"{line}\n" for line in source.split("\n")], name)
    # A cell that is indented as a whole is taken as a block, which leaves its strings alone.
    if re.match(r"(\s*(#.*)?\n)*[ \t]+[^\s#]", source):
        tree = ast.increment_lineno(parse(f"if 1:\n{source}", name), -1)
        tree.body[:1] = getattr(tree.body[0], "body")
    else:
        tree = parse(source, name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    last = tree.body[-1] if tree.body else None
    steps = []
    if isinstance(last, ast.Expr) and not source.rstrip().endswith(";"):
        tree.body.pop()
        steps.append(compile(ast.Expression(last.value), name, "eval", flags, True))
    value = None
    for code in [compile(tree, name, "exec", flags, True), *steps]:
        value = eval(code, namespace)
        if code.co_flags & CO_COROUTINE:
            value = awaiter.run(value)
    return value


def report(error: BaseException) -> None:
    summary = traceback.TracebackException.from_exception(error)
    frames = list(summary.stack)
    # Before the cell's own frames come this file's, and perhaps asyncio's.
    while frames and not frames[0].filename.startswith("<cell "):
        del frames[0]
    summary.stack[:] = [frame for frame in frames if frame.filename != OWN_FILE]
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
