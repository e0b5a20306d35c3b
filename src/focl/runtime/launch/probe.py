"""Asking the device's compiler what only it knows: sizes, layouts and its own macros."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from focl.driver import native, steps
from focl.driver.build import Build
from focl.driver.context import Context
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl import require_linker
from focl.errors import CompileError
from focl.runtime.memory.datatypes import BUILT_IN, VOID, CType, DType, built_in
from focl.source.analysis import Analysis

Answers = Sequence[int]


class Prober:
    def __init__(self, context: Context, options: Sequence[str]) -> None:
        self._context = context
        self._options = [*options, "-w"]

    def conditions(self, conditions: Sequence[str]) -> list[bool]:
        """Whether each `#if` condition holds before any of the user's text."""
        choices = [f"\n#if {condition}\n1\n#else\n0\n#endif\n" for condition in conditions]
        return [bool(answer) for answer in self._evaluate("", choices)]

    def types(self, names: Iterable[str], analysis: Analysis) -> dict[str, CType]:
        """What each type name means in a program. One that cannot be measured is like `void`."""
        known = {name: built_in(name) for name in names}
        found = {name: ctype for name, ctype in known.items() if ctype}
        unknown = [name for name, ctype in known.items() if not ctype]
        if not unknown:
            return found
        survey = _Survey(self._context.info, analysis)
        readers = {name: survey.add(name, "", name) for name in unknown}
        try:
            answers = self._evaluate(analysis.buildable().text + survey.macro, survey.questions)
        except CompileError:  # An incomplete struct has no size, say.
            if len(unknown) == 1:
                return found | {unknown[0]: VOID}
            return found | {name: self.types([name], analysis)[name] for name in unknown}
        return found | {name: read(answers) for name, read in readers.items()}

    def _evaluate(self, text: str, expressions: Sequence[str]) -> list[int]:
        body = "".join(f"focl_out[{index}] = {each};\n" for index, each in enumerate(expressions))
        text += f"\n__kernel void focl_probe(__global uint *focl_out) {{\n{body}}}\n"
        require_linker(self._context.info)
        kernel = Build(self._context, text, self._options).kernel("focl_probe")
        answers = np.empty(len(expressions), np.uint32)
        buffer, one = self._context.allocate(answers.nbytes), native.sizes((1, 1, 1))
        handle = native.handle_bytes(buffer.int_ptr)
        native.check(native.lib.clSetKernelArg(kernel.handle, 0, len(handle), handle), "Measuring")
        self._context.run_errand(steps.Launch(kernel.handle, one, one), "Measuring types")
        self._context.run_errand(steps.Read(buffer.int_ptr, 0, answers), "Measuring types")
        return [int(answer) for answer in answers]


class _Survey:
    """The questions that determine some types, and how to read each type from the answers."""

    def __init__(self, info: DeviceInfo, analysis: Analysis) -> None:
        self.questions: list[str] = []
        self._analysis = analysis
        missing = [] if info.doubles else ["double"]
        missing += [] if "cl_khr_fp16" in info.extensions else [r"half\d"]
        self._names = [name for name in BUILT_IN if not any(re.match(m, name) for m in missing)]
        tests = " + ".join(
            f"{number} * __builtin_types_compatible_p(T, {name})"
            for number, name in enumerate(self._names, 1)
        )
        self.macro = f"\n#define FOCL_TYPE_NUMBER(T) ({tests})\n"

    def add(self, root: str, path: str, type_name: str) -> Callable[[Answers], CType]:
        """Ask about the member of `root` at `path`, which is declared as `type_name`."""
        spelling = f"__typeof__((({root} *)0)->{path})" if path else root
        number, size = self._ask(f"FOCL_TYPE_NUMBER({spelling})"), self._ask(f"sizeof({spelling})")
        base = self._ask(f"__builtin_offsetof({root}, {path})" if path else "0")
        fields = {
            field.name: self._add_field(root, f"{path}.{field.name}".lstrip("."), *field[1:])
            for field in self._analysis.fields(type_name) or ()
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
        self, root: str, path: str, type_name: str, rank: int
    ) -> Callable[[Answers], tuple[int, DType]]:
        offset = self._ask(f"__builtin_offsetof({root}, {path})")
        rows = [f"sizeof((({root} *)0)->{path}{'[0]' * depth})" for depth in range(rank + 1)]
        extents = [self._ask(f"{outer} / {inner}") for outer, inner in itertools.pairwise(rows)]
        read_element = self.add(root, path + "[0]" * rank, type_name)

        def read(answers: Answers) -> tuple[int, DType]:
            element = read_element(answers).dtype
            shape = tuple(answers[extent] for extent in extents) + element.shape
            return answers[offset], np.dtype((element.base, shape))

        return read

    def _ask(self, expression: str) -> int:
        self.questions.append(expression)
        return len(self.questions) - 1
