"""The arguments of `dev.compile`, checked."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from focl.compiler import loader
from focl.compiler.defines import define_line
from focl.compiler.source import Source
from focl.driver import ecosystem
from focl.errors import ArgumentError
from focl.files import StrPath
from focl.sizes import Sizes

# An option runs up to the next word that starts one. In a path, a backslash is only a backslash.
_STARTS = r"""["']?-[A-Za-z-]"""
_PATH_WORD = r"""(?:"[^"]*"|(?:(?<=-I)|(?<!\S))'[^']*'|\S)+"""
_WORD = r"""(?:\\["']|"(?:\\"|[^"])*"|'[^']*'|\S)+"""
_OPTION = re.compile(
    rf"""(?=["']?-I){_PATH_WORD}(?:\s+(?!{_STARTS}){_PATH_WORD})*"""
    rf"|{_WORD}(?:\s+(?!{_STARTS}){_WORD})*"
)
_QUOTING = re.compile(r"""\\(["' ])|"((?:\\"|[^"])*)"|'([^']*)'""")
_PATH_QUOTING = re.compile(r"""\\( )|"([^"]*)"|(?:(?<=-I)|(?<!\S))'([^']*)'""")
_TAKES_A_VALUE = ("-D", "-I", "-U", "-include")
_HEADERS = ecosystem.HEADERS, Path(loader.__file__).with_name("include")


class BuildOptions(NamedTuple):
    source: StrPath | Source
    """A `Source` has been loaded already, except for its sizes."""
    defines: Mapping[str, object]
    include_dirs: Sequence[StrPath]
    options: tuple[str, ...]
    """What is left for the driver."""
    sizes: Sizes
    preludes: Sequence[str] = ()
    """Headers to include before the source."""

    @classmethod
    def of(
        cls,
        source: StrPath,
        defines: Mapping[str, object] | None,
        include_dirs: StrPath | Sequence[StrPath],
        options: str | Sequence[StrPath],
        sizes: Sizes,
    ) -> "BuildOptions":
        """Take the preprocessor's options out: the analysis must see what the compiler sees."""
        if not isinstance(defines or {}, Mapping):
            raise ArgumentError(f"defines maps names to values, as in {{'N': 4}}; got {defines!r}.")
        macros: dict[str, object] = {}
        folders, preludes, others = _folders(include_dirs), [], []
        for flag, value in (*split_options(options), *split_options(ecosystem.forced_options())):
            if flag == "-D":
                name, assigned, text = value.partition("=")
                macros[name] = text if assigned else 1
            elif flag == "-U":
                macros.pop(value, None)
            elif flag == "-I":
                folders.append(value)
            elif flag == "-include":
                preludes.append(value)
            elif value.startswith(("-imacros", "-Wp,", "-Xclang")):
                raise ArgumentError(f"focl cannot follow the option {value}. Put it in the source.")
            else:
                others += value.split()
        macros |= defines or {}
        if both := macros.keys() & sizes.keys():
            raise ArgumentError(f"{min(both)} is both a define and a size. Keep one of them.")
        return cls(source, macros, [*folders, *_HEADERS], tuple(others), sizes, preludes)

    def detached(self, loaded: Source) -> "BuildOptions":
        """Options that give the same program without reading any file."""
        sized = {define_line(name, value) for name, value in self.sizes.items()}
        lines = zip(loaded.text.split("\n"), loaded.origins, strict=False)
        kept = [(line, origin) for line, origin in lines if line not in sized]
        text = "".join(f"{line}\n" for line, _ in kept)
        source = Source(loaded.name, text, tuple(origin for _, origin in kept))
        return BuildOptions(source, {}, (), self.options, self.sizes)

    def load(self, expand: loader.Expand) -> Source:
        if isinstance(self.source, str) and _names_a_file(self.source):
            raise ArgumentError(f"A str is source text. For a file, pass Path({self.source!r}).")
        if isinstance(self.source, Source):
            lines = (define_line(name, value) + "\n" for name, value in self.sizes.items())
            return self.source.prefixed("".join(lines))
        macros = {**self.defines, **self.sizes}
        return loader.load(self.source, macros, self.include_dirs, self.preludes, expand)


def split_options(options: str | Sequence[StrPath]) -> Iterator[tuple[str, str]]:
    """Each option as its flag and its value, or with no flag if it takes no value.

    Each item of a list is split as a string is, except one that follows a lone flag.
    """
    try:
        items = iter([options] if isinstance(options, str) else list(map(os.fsdecode, options)))
    except TypeError as error:
        raise ArgumentError(f"options is a string or a list of strings: {error}.") from None
    for item in items:
        if item.strip() == "-I":
            yield "-I", next(items, "").strip('"')
            continue
        if item.strip() in _TAKES_A_VALUE:
            item += " " + next(items, "")
        for option in map(_unquoted, _OPTION.findall(item)):
            flag = next((flag for flag in _TAKES_A_VALUE if option.startswith(flag)), "")
            yield flag, option[len(flag) :].strip()


def _unquoted(option: str) -> str:
    if option.lstrip("\"'").startswith("-I"):
        return _PATH_QUOTING.sub(lambda found: "".join(found.groups("")), option)
    return _QUOTING.sub(lambda found: "".join(found.groups("")).replace('\\"', '"'), option)


def quoted_define(definition: str) -> str:
    """The option that defines `NAME=VALUE` exactly as it is written."""
    is_plain = re.fullmatch(r"""[^\s"']*""", definition)
    return f"-D{definition}" if is_plain else '-D"{}"'.format(definition.replace('"', '\\"'))


def from_first_bindings(options: str | Sequence[str]) -> str | Sequence[str]:
    """Version 1 of the generated bindings stored each `-D` of the command without quoting it."""
    if type(options) is not list:
        return options
    return [
        quoted_define(item[2:]) if re.match(r"-D(?!.* -[A-Za-z]).*[\"']", str(item)) else item
        for item in options
    ]


def _folders(given: StrPath | Sequence[StrPath]) -> list[StrPath]:
    try:
        return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))
    except TypeError:
        raise ArgumentError(f"include_dirs is a list of folders, got {given!r}.") from None


def _names_a_file(text: str) -> bool:
    return not set(text) & set("\n;{#") and Path(text).suffix in (".cl", ".ocl", ".c", ".h")
