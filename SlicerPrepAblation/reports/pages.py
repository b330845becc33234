"""HTML pages from the templates. Every value is escaped."""

import base64
from pathlib import Path

import jinja2

from SlicerPrepAblation.storage.versions import versions

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(template: str, **values: object) -> str:
    """Fill the named template with `values`, and with the `versions` of the software."""
    return _TEMPLATES.get_template(template).render(versions=versions(), **values)


def data_url(picture: str | bytes, kind: str = "png") -> str:
    """Make the source of an `img` that needs no other file, from SVG text or from the content of a `kind` of file."""
    kind, content = ("svg+xml", picture.encode()) if isinstance(picture, str) else (kind, picture)
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
