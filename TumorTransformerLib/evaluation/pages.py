"""Self-contained pages from this package's templates."""

import base64
from functools import cache
from pathlib import Path

import jinja2

from ..files import write_bytes


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.filters["embedded"] = lambda image, kind: f"data:image/{kind};base64,{base64.b64encode(image).decode()}"
    return templates


def write_page(path: Path, template: str, **values: object) -> None:
    write_bytes(path, _templates().get_template(template).render(values).encode())
