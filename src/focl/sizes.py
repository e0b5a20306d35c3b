"""Named sizes: numbers that a program declares by class and a device gives a value."""

import math
import re
import unicodedata
from collections.abc import Iterator, Mapping
from numbers import Integral
from pathlib import Path, PurePosixPath
from typing import Any

from focl.errors import ArgumentError, UnknownSizeError
from focl.files import StrPath, replacing
from focl.ndrange import Target
from focl.units import KiB, format_bytes

CLASSES = ("group", "groups", "tile", "threshold", "lockstep")
OWN_DEFAULT = "own"
FILE_VERSION = 1
LARGEST_FILE = 64 * KiB

_MACRO_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LOCKSTEP_VENDORS = ("nvidia", "amd", "advanced micro devices")

Overrides = Mapping[str, int] | StrPath


class Sizes(Mapping[str, int]):
    """A program's sizes by name. `classes` gives the class of each."""

    def __init__(self, values: Mapping[str, int], classes: Mapping[str, str]) -> None:
        self._values = dict(values)
        self.classes = dict(classes)

    def __getitem__(self, name: str) -> int:
        if name not in self._values:
            raise UnknownSizeError(f"There is no size {name!r}. {_known(self.classes)}")
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        listed = (f"{name}={value} ({self.classes[name]})" for name, value in self.items())
        return f"Sizes({', '.join(listed)})"

    def save(self, path: StrPath) -> None:
        """Write these values as a tuning file."""
        with replacing(path) as file:
            file.write(f"version = {FILE_VERSION}\n")
            file.writelines(f"{name} = {value}\n" for name, value in self.items())


def resolve(
    declared: Mapping[str, int | str],
    target: Target,
    program: Path | None,
    *overrides: Overrides | None,
) -> Sizes:
    """Give each declared size its value. A name outranks a class, and later overrides win."""
    if not declared and not any(overrides):
        return Sizes({}, {})
    classes = {name: _class_of(name, declaration) for name, declaration in declared.items()}
    chosen: dict[str, int] = {}
    for override in filter(None, overrides):
        chosen.update(override if isinstance(override, Mapping) else _read(override, program))
    for name, value in chosen.items():
        if name not in classes and name not in CLASSES:
            raise UnknownSizeError(
                f"Cannot override {name!r} in {program or 'the program'}. {_known(classes)} "
                f"The classes are {', '.join(CLASSES)}."
            )
        chosen[name] = whole_size(name, value)

    by_class = _defaults(target) | chosen
    values = {}
    for name, declaration in declared.items():
        default = by_class[declaration] if isinstance(declaration, str) else declaration
        value = whole_size(name, chosen.get(name, default))
        values[name] = min(value, _limits(target).get(classes[name], value))
    return Sizes(values, classes)


def whole_size(name: str, value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 0 <= int(value) < 2**63:
        raise ArgumentError(f"Size {name} must be a whole number from 0 to 2**63, got {value!r}.")
    return int(value)


def _class_of(name: str, declaration: int | str) -> str:
    if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
        raise ArgumentError(f"A size becomes a macro, so {name!r} cannot be its name.")
    if name in (*CLASSES, "version", "local"):
        raise ArgumentError(f"{name!r} is reserved and cannot name a size. Try {name.upper()!r}.")
    if not isinstance(declaration, str):
        return OWN_DEFAULT
    if declaration not in CLASSES:
        raise ArgumentError(
            f"Size {name} has the unknown class {declaration!r}. "
            f"Give a number, or one of {', '.join(CLASSES)}."
        )
    return declaration


def _defaults(target: Target) -> dict[str, int]:
    units = target.compute_units
    if target.is_cpu:
        return {"group": 32, "groups": units, "tile": 4, "threshold": units, "lockstep": 1}
    lockstep = 32 if target.vendor.lower().startswith(_LOCKSTEP_VENDORS) else 1
    return {"group": 256, "groups": 4 * units, "tile": 32, "threshold": 32768, "lockstep": lockstep}


def _limits(target: Target) -> dict[str, int]:
    group = min(target.largest_group, target.largest_extents[0])
    tile = min(math.isqrt(target.largest_group), *target.largest_extents[:2])
    return {"group": group, "tile": tile, "lockstep": group}


def _known(classes: Mapping[str, str]) -> str:
    listed = ", ".join(f"{name} ({kind})" for name, kind in classes.items())
    return f"The program's sizes are {listed}." if classes else "The program declares no sizes."


def _read(path: StrPath, program: Path | None) -> dict[str, int]:
    """A tuning file's top-level values, then those in the table named after `program`."""
    import tomllib  # Few programs have a tuning file, and the parser is slow to import.

    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(LARGEST_FILE + 1)
        if len(text) > LARGEST_FILE:
            raise ValueError(f"it is larger than {format_bytes(LARGEST_FILE)}")
        entries = tomllib.loads(text)
        if (version := entries.pop("version", FILE_VERSION)) != FILE_VERSION:
            raise ValueError(f"it has version {version!r}, and focl reads version {FILE_VERSION}")
    except (OSError, ValueError, RecursionError) as error:
        raise ArgumentError(f"Cannot read the tuning file {path}: {error}.") from error
    chosen = {name: value for name, value in entries.items() if not isinstance(value, dict)}
    own = [(name, values) for name, values in _tables(entries) if _means(name, program, Path(path))]
    if len(own) > 1:
        raise ArgumentError(
            f"The tuning file {path} has two tables for {program}: [{own[0][0]}] and "
            f"[{own[1][0]}]. Keep one."
        )
    return chosen | (own[0][1] if own else {})


def _tables(entries: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, int]]]:
    """To TOML, an unquoted [transpose.cl] is a table inside another."""
    for name, table in entries.items():
        if isinstance(table, dict):
            if values := {key: each for key, each in table.items() if not isinstance(each, dict)}:
                yield prefix + name, values
            yield from _tables(table, f"{prefix}{name}.")


def _means(table: str, program: Path | None, file: Path) -> bool:
    """Whether a table is for this program. Raises if it may be, but names no file that exists."""
    if program is None:
        return False
    named, actual = _folded(table), _folded(str(program.absolute()))
    if named.name not in (actual.name, actual.stem) and named.stem != actual.stem:
        return False
    spelled = table.replace("\\", "/").strip()
    files = [folder / spelled for folder in (file.parent, Path(), program.parent)]
    if files := [each for each in files if each.is_file()]:
        return any(each.samefile(program) for each in files) or named == PurePosixPath(actual.name)
    if actual.parts[-len(named.parts) :] in (
        named.parts,
        (*named.parent.parts, named.name + actual.suffix),
    ):
        return True
    raise ArgumentError(
        f"The tuning file {file} has a table [{table}], which is like {program} but names no "
        f'file. For this program, write ["{program.name}"].'
    )


def _folded(path: str) -> PurePosixPath:
    return PurePosixPath(unicodedata.normalize("NFC", path).casefold().replace("\\", "/").strip())
