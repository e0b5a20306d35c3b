"""One offline HTML file of sortable tables and Plotly figures."""

import html
from collections.abc import Sequence
from typing import Any

import jinja2

from focl.files import StrPath, replacing
from focl.profiling.tables import Table
from focl.terminal import printable

# Plotly's own JSON form of a figure: {"data": [...], "layout": {...}}.
Figure = dict[str, Any]

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("focl.profiling"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(zip=zip, str=str)
_TEMPLATES.filters.update(printable=printable)


def save_page(
    path: StrPath,
    title: str,
    tables: Sequence[Table],
    figures: Sequence[Figure],
    notes: Sequence[str] = (),
) -> None:
    from plotly.offline import get_plotlyjs  # Tables in a notebook do without it.

    page = _TEMPLATES.get_template("page.html").render(
        title=title, tables=tables, notes=notes, figures=figures, library=get_plotlyjs()
    )
    with replacing(path) as file:
        file.write(page)


def as_html(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Render a fragment without scripts or styles, for a notebook."""
    return _TEMPLATES.get_template("tables.html").render(tables=tables, notes=notes)


def plot_text(text: str) -> str:
    """Protect a label from Plotly, which reads tags in every one."""
    return html.escape(printable(text), quote=False)
