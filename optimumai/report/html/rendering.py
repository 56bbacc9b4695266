"""Fills the templates. They escape everything, so a learner's source and names stay text."""

from __future__ import annotations

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

Destination = str | os.PathLike[str] | None

SCRIPTS = ("dom", "model", "maps", "warp", "cell", "thread", "player", "view")  # joined in one scope


class Fragment(NamedTuple):
    title: str
    body: str


def fragment(template: str, title: str, **context: object) -> Fragment:
    return Fragment(title, _environment().get_template(template).render(context))


def page(inside: Fragment, path: Destination) -> str:
    text = _environment().get_template("page.html").render(title=inside.title, body=Markup(inside.body))
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


def _with_code(text: str) -> Markup:
    """Messages quote names in backticks."""
    parts = text.split("`")
    if len(parts) % 2 == 0:
        return escape(text)
    return Markup().join(Markup("<code>%s</code>") % it if k % 2 else it for k, it in enumerate(parts))


def _static(name: str) -> str:
    """Without its indentation, since every notebook cell carries a copy."""
    text = files(__package__).joinpath("static", name).read_text(encoding="utf-8")
    return "\n".join(filter(None, map(str.strip, text.splitlines())))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {"with_code": _with_code, "grouped": "{:,}".format}
    environment.globals |= {
        "style": Markup(_static("style.css")),
        "script": Markup("\n".join(_static(f"{name}.js") for name in SCRIPTS)),
    }
    return environment
