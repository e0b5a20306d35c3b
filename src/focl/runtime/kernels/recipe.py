"""The arguments of `dev.compile`, checked."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from focl.errors import ArgumentError
from focl.files import StrPath
from focl.source import loader
from focl.source.text import Source
from focl.tuning.sizes import Sizes


class Recipe(NamedTuple):
    source: StrPath
    defines: Mapping[str, object]
    include_dirs: Sequence[StrPath]
    options: Sequence[str]
    sizes: Sizes

    @classmethod
    def of(
        cls,
        source: StrPath,
        defines: Mapping[str, object] | None,
        include_dirs: StrPath | Sequence[StrPath],
        options: str | Sequence[str],
        sizes: Sizes,
    ) -> "Recipe":
        """Take -D and -I out of the options: the analysis must see what the compiler sees."""
        if not isinstance(defines or {}, Mapping):
            raise ArgumentError(f"defines maps names to values, as in {{'N': 4}}; got {defines!r}.")
        macros = dict(defines or {})
        folders = _folders(include_dirs)
        others = []
        words = iter(_words(options))
        for word in words:
            if word.startswith("-D"):
                name, assigned, value = (word[2:].strip() or next(words, "")).partition("=")
                macros[name] = value if assigned else 1
            elif word.startswith("-I"):
                folders.append((word[2:].strip() or next(words, "")).strip('"'))
            elif word.startswith(("-include", "-imacros", "-U", "-Wp,", "-Xclang")):
                raise ArgumentError(f"focl cannot follow the option {word}. Put it in the source.")
            else:
                others.append(word)
        if both := macros.keys() & sizes.keys():
            raise ArgumentError(f"{min(both)} is both a define and a size. Keep one of them.")
        return cls(source, macros, folders, others, sizes)

    def load(self) -> Source:
        if isinstance(self.source, str) and _names_a_file(self.source):
            raise ArgumentError(f"A str is source text. For a file, pass Path({self.source!r}).")
        return loader.load(self.source, {**self.defines, **self.sizes}, self.include_dirs)


def _folders(given: StrPath | Sequence[StrPath]) -> list[StrPath]:
    try:
        return list(map(Path, [given] if isinstance(given, str | os.PathLike) else given))
    except TypeError:
        raise ArgumentError(f"include_dirs is a list of folders, got {given!r}.") from None


def _words(options: str | Sequence[str]) -> list[str]:
    """Each item of a list is one option, though "-a -b" is read as two."""
    try:
        items = shlex.split(options) if isinstance(options, str) else list(map(os.fspath, options))
    except (TypeError, ValueError) as error:
        raise ArgumentError(f"options is a string or a list of strings: {error}.") from None
    words: list[str] = []
    for item in items:
        whole = item.startswith(("-D", "-I")) or words[-1:] in (["-D"], ["-I"])
        words += [item] if whole and " -D" not in item and " -cl-" not in item else item.split()
    return words


def _names_a_file(text: str) -> bool:
    return not set(text) & set("\n;{#") and Path(text).suffix in (".cl", ".ocl", ".c", ".h")
