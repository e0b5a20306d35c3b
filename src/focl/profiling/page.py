"""One offline HTML file of sortable tables and Plotly figures."""

import html
from collections.abc import Sequence
from typing import Any

import jinja2

from focl.errors import Error
from focl.files import StrPath, replacing
from focl.profiling.tables import Table, printable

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

_NO_PLOTS = 'Plots need the "plots" extra: run pip install ".[plots]" in focl\'s source folder.'


def save_page(
    path: StrPath,
    title: str,
    tables: Sequence[Table],
    figures: Sequence[Figure],
    notes: Sequence[str] = (),
) -> None:
    """Write the page. Without Plotly, the tables are saved before the error is raised."""
    library = _plotly_js()
    page = _TEMPLATES.get_template("page.html").render(
        title=title,
        tables=tables,
        notes=notes if library else [*notes, _NO_PLOTS],
        figures=figures if library else [],
        library=library,
    )
    with replacing(path) as file:
        file.write(page)
    if not library:
        raise Error(f"{path} was saved with its tables only. {_NO_PLOTS}")


def as_html(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Render a fragment without scripts or styles, for a notebook."""
    return _TEMPLATES.get_template("tables.html").render(tables=tables, notes=notes)


def plot_text(text: str) -> str:
    """Protect a label from Plotly, which reads tags in every one."""
    return html.escape(printable(text), quote=False)


def _plotly_js() -> str | None:
    try:
        from plotly.offline import get_plotlyjs
    except ImportError:
        return None
    return str(get_plotlyjs())
