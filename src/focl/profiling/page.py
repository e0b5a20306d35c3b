"""One offline HTML file of sections, with sortable tables and Plotly figures."""

import colorsys
import html
from collections.abc import Sequence
from typing import Any, NamedTuple

import jinja2

from focl.files import StrPath, replacing
from focl.profiling.tables import Table
from focl.terminal import printable

# Plotly's own JSON form of a figure: {"data": [...], "layout": {...}}.
Figure = dict[str, Any]

GREY = "#8b95a1"
SECONDS = {"exponentformat": "SI", "minexponent": 0, "ticksuffix": "s"}
"""For an axis."""
_COLOURS = ["#3b7ded", "#e8710a", "#1e9e62", "#e0457b", "#8f63dd", "#0ca8c2", "#c2950f", "#a3694f"]

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("focl.profiling"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.globals.update(zip=zip, str=str)
_TEMPLATES.filters.update(printable=printable)


class Plot(NamedTuple):
    caption: str
    figure: Figure


class Section(NamedTuple):
    title: str
    text: Sequence[str] = ()
    notes: Sequence[str] = ()
    """These stand out."""
    plots: Sequence[Plot] = ()
    tables: Sequence[Table] = ()
    terms: Sequence[tuple[str, str]] = ()


def save_page(path: StrPath, title: str, sections: Sequence[Section]) -> None:
    from plotly.offline import get_plotlyjs  # Tables in a notebook do without it.

    shown = [each for each in sections if any(each[1:])]
    figures = [plot.figure for each in shown for plot in each.plots]
    page = _TEMPLATES.get_template("page.html").render(
        title=title, sections=shown, figures=figures, library=get_plotlyjs()
    )
    with replacing(path) as file:
        file.write(page)


def colours(count: int) -> list[str]:
    """All different, and clear on light and on dark."""
    if count <= len(_COLOURS):
        return _COLOURS[:count]
    hues = (colorsys.hls_to_rgb(i / count, (0.4, 0.65)[i % 2], 0.75) for i in range(count))
    return ["#{:02x}{:02x}{:02x}".format(*(round(255 * x) for x in each)) for each in hues]


def as_html(tables: Sequence[Table], notes: Sequence[str]) -> str:
    """Render a fragment without scripts or styles, for a notebook."""
    return _TEMPLATES.get_template("tables.html").render(tables=tables, notes=notes)


def short_text(text: str, most: int = 28) -> str:
    """A label that leaves room for the plot on a narrow screen."""
    return plot_text(text if len(text) <= most else text[: most - 1] + "…")


def plot_text(text: str) -> str:
    """Protect a label from Plotly, which reads tags in every one."""
    return html.escape(printable(text), quote=False)
