"""Tables of plain values, which a terminal, a page and JSON each show in their own way."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from focl.terminal import encodable, printable

Format = Callable[[Any], str]


class Estimate(float):
    """A figure that was not measured in full. It is shown with a tilde."""


class Table(NamedTuple):
    """`columns` maps each heading to what formats its values: `str` for text."""

    title: str
    columns: Mapping[str, Format]
    rows: Sequence[Sequence[Any]]

    def cells(self, row: Sequence[Any]) -> list[str]:
        return [_cell(*pair) for pair in zip(row, self.columns.values(), strict=True)]

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def format_shape(size: Sequence[int]) -> str:
    return "×".join(map(str, size))


def as_text(tables: Iterable[Table], notes: Iterable[str] = ()) -> str:
    """Lay the tables out as wide as they need to be, so that no name is cut."""
    blocks = [*map(_table_text, tables), "\n".join(map(printable, notes))]
    return encodable("\n\n".join(filter(None, blocks)))


def as_json(tables: Iterable[Table], notes: Iterable[str] = ()) -> str:
    """The same content with raw values: seconds, bytes and fractions."""
    content = {table.title: table.records() for table in tables}
    return json.dumps({**content, "Notes": list(notes)}, indent=2)


def _table_text(table: Table) -> str:
    # Rich's own tables take a millisecond a row, and longer to import than all of focl.
    rows = [list(table.columns), *map(table.cells, table.rows)]
    columns = map(_aligned, zip(*rows, strict=True), table.columns.values())
    lines = ["  ".join(["", *cells]).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join([printable(table.title), *lines])


def _aligned(cells: Sequence[str], formatter: Format) -> list[str]:
    """Pad text on the right, and figures on the left."""
    width = max(map(cell_len, cells))
    padded = [(cell, " " * (width - cell_len(cell))) for cell in cells]
    return [cell + gap if formatter is str else gap + cell for cell, gap in padded]


def _cell(value: Any, formatter: Format) -> str:
    if value is None:
        return "-"
    mark = "~" if isinstance(value, Estimate) else ""
    return mark + printable(formatter(value))
