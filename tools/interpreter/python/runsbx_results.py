"""Turns values and figures into the forms of a result."""

from __future__ import annotations

import contextlib
import io
import sys

from runsbx_channel import channel, utf8

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterator

MAX_JSON_ITEMS = 100_000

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
