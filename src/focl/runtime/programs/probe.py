"""Asking the device's compiler what only it knows: sizes, layouts and its own macros."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from focl.compiler.types import Field, Type
from focl.driver import native, steps
from focl.driver.build import Build, as_written
from focl.driver.context import Context
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl import require_linker
from focl.errors import CompileError
from focl.runtime.memory.datatypes import BUILT_IN, COMPLEX, VOID, CType, DType, built_in

Answers = Sequence[int]

_LONGEST_MACRO = 256
# In parentheses, an expansion with commas is still one argument.
_MACROS = """
#define FOCL_QUOTE(text) #text
#define FOCL_EXPANDED(text) FOCL_QUOTE(text)
__constant char focl_macros[] = {};
"""
_COPY = "for (uint i = 0; i < sizeof focl_macros && i < {}; i++) focl_out[i] = focl_macros[i];"
_ONE_MACRO = '\n#ifdef {0}\nFOCL_EXPANDED(({0}))\n#endif\n"\\n"'


class Prober:
    def __init__(self, driver: Context, options: Sequence[str]) -> None:
        self._driver = driver
        self._options = [*options, "-w"]

    def macros(self, names: Sequence[str]) -> dict[str, str | None]:
        """What each name expands to before any of the user's text, or None if it is no macro."""
        room = _LONGEST_MACRO * len(names)
        text = _MACROS.format("".join(map(_ONE_MACRO.format, names)))
        copy = _COPY.format(room)
        lines = self._run(text, copy, room).astype(np.uint8).tobytes().split(b"\n")
        return {
            name: as_written(line[1:-1]) if line else None
            for name, line in zip(names, lines, strict=False)
        }

    def types(self, names: Iterable[str], text: str, known: Mapping[str, Type]) -> dict[str, CType]:
        """What each type name means in a program. One that cannot be measured is like `void`.

        `known` has the members of its structs.
        """
        named = {name: built_in(name) for name in names}
        found = {name: ctype for name, ctype in named.items() if ctype}
        if not (unknown := [name for name, ctype in named.items() if not ctype]):
            return found
        survey = _Survey(self._driver.info, known)
        readers = {name: survey.add(name, "", _meaning(name, known)) for name in unknown}
        body = "".join(f"focl_out[{i}] = {each};\n" for i, each in enumerate(survey.questions))
        try:
            answers = self._run(text + survey.macro, body, len(survey.questions)).tolist()
        except CompileError:  # An incomplete struct has no size, say.
            if len(unknown) == 1:
                return found | {unknown[0]: VOID}
            return found | {name: self.types([name], text, known)[name] for name in unknown}
        return found | {name: read(answers) for name, read in readers.items()}

    def _run(self, text: str, body: str, count: int) -> np.ndarray[Any, Any]:
        text += f"\n__kernel void focl_probe(__global uint *focl_out) {{\n{body}}}\n"
        require_linker(self._driver.info)
        kernel = Build(self._driver, text, self._options).kernel("focl_probe")
        answers = np.empty(max(count, 1), np.uint32)
        buffer, one = self._driver.allocate(answers.nbytes), native.sizes((1, 1, 1))
        kernel.set_checked(0, native.handle_bytes(buffer.int_ptr))
        for step in (steps.Launch(kernel.handle, one, one), steps.Read(buffer.int_ptr, 0, answers)):
            self._driver.run_errand(step, "A question to the compiler")
        return answers


def _meaning(name: str, known: Mapping[str, Type]) -> Type | None:
    pointer = re.fullmatch(r"__typeof__\(\*\((.*)\)0\)", name)
    type = known.get(pointer[1] if pointer else name)
    return type.element if type and pointer else type


class _Survey:
    """The questions that determine some types, and how to read each type from the answers."""

    def __init__(self, info: DeviceInfo, known: Mapping[str, Type]) -> None:
        self.questions: list[str] = []
        records = {name: known[name].record for name in COMPLEX if name in known}
        self._complex = {
            record: COMPLEX[name]
            for name, record in records.items()
            if record and record.keyword == "union"
        }
        missing = [] if info.doubles else ["double"]
        missing += [] if "cl_khr_fp16" in info.extensions else [r"half\d"]
        self._names = [name for name in BUILT_IN if not any(re.match(m, name) for m in missing)]
        tests = " + ".join(
            f"{number} * __builtin_types_compatible_p(T, {name})"
            for number, name in enumerate(self._names, 1)
        )
        self.macro = f"\n#define FOCL_TYPE_NUMBER(T) ({tests})\n"

    def add(self, root: str, path: str, type: Type | None) -> Callable[[Answers], CType]:
        """Ask about the member of `root` at `path`."""
        record = type and type.record
        if record in self._complex:
            return lambda _: self._complex[record]
        spelling = f"__typeof__((({root} *)0)->{path})" if path else root
        number, size = self._ask(f"FOCL_TYPE_NUMBER({spelling})"), self._ask(f"sizeof({spelling})")
        base = self._ask(f"__builtin_offsetof({root}, {path})" if path else "0")
        members = list(_members(record.fields if record else ()))
        fields = {
            each.name: self._add_field(root, f"{path}.{each.name}".lstrip("."), each.type)
            for each in members
            if not any(_holds_pointers(member.type) for member in members)
        }

        def read(answers: Answers) -> CType:
            if answers[number]:
                return BUILT_IN[self._names[answers[number] - 1]]
            if not fields:
                return CType(np.dtype(f"V{answers[size]}"))
            offsets, formats = zip(*(field(answers) for field in fields.values()), strict=True)
            layout: Any = {"names": list(fields), "formats": formats, "itemsize": answers[size]}
            layout["offsets"] = [offset - answers[base] for offset in offsets]
            return CType(np.dtype(layout))

        return read

    def _add_field(
        self, root: str, path: str, type: Type
    ) -> Callable[[Answers], tuple[int, DType]]:
        offset = self._ask(f"__builtin_offsetof({root}, {path})")
        shape: tuple[int, ...] = ()
        while type.is_array:
            shape, type = (*shape, type.length), type.element
        read_element = self.add(root, path + "[0]" * len(shape), type)

        def read(answers: Answers) -> tuple[int, DType]:
            element = read_element(answers).dtype
            return answers[offset], np.dtype((element.base, shape + element.shape))

        return read

    def _ask(self, expression: str) -> int:
        self.questions.append(expression)
        return len(self.questions) - 1


def _members(fields: Iterable[Field]) -> Iterator[Field]:
    """With those of an anonymous struct or union in its place."""
    for field in fields:
        record = None if field.name else field.type.record
        yield from _members(record.fields) if record else [field]


def _holds_pointers(type: Type) -> bool:
    return _holds_pointers(type.element) if type.is_array else type.is_pointer
