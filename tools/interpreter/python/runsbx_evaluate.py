"""Runs a cell's source in the context's namespace."""

from __future__ import annotations

import ast
import linecache
import re
import types

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CO_COROUTINE = 0x80
# Such a line becomes a call of __magic__(). As in IPython, "pip install" needs no %.
MAGIC_LINE = re.compile(r"(\s*)([\w.]+\s*=\s*)?(!.*|%[a-z].*|pip\s+[a-z].*)", re.S)

main_module = types.ModuleType("__main__")
namespace = vars(main_module)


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
