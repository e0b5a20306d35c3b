"""A kernel as a profile needs it: something that can say how much work a launch is."""

import functools
from collections.abc import Callable
from enum import Enum
from typing import TYPE_CHECKING

from focl import call_sites
from focl.compiler.interface import RefusalError
from focl.compiler.source import Source
from focl.errors import Error
from focl.profiling.records import Inputs, Work
from focl.runtime.programs.reading import Reading

if TYPE_CHECKING:
    from focl.compiler.unit import Unit

_WORKS_KEPT = 512


class CountableKernel:
    def __init__(self, name: str, reading: Callable[[], Reading], on_cpu: bool) -> None:
        """`reading` is called only if a profile is read."""
        self._name = name
        self._read = reading
        self._on_cpu = on_cpu
        self._works: dict[Inputs, Work] = {}

    def work(self, inputs: Inputs) -> Work:
        if (work := self._works.get(inputs)) is None:
            if len(self._works) >= _WORKS_KEPT:
                self._works.clear()
            try:
                work = self._count(inputs)
            except (RefusalError, Error) as error:
                work = Work(
                    None, None, None, f"focl cannot follow it: {str(error).splitlines()[0]}"
                )
            self._works[inputs] = work
        return work

    @functools.cached_property
    def _parsed(self) -> tuple[Reading, "Unit"]:
        return (reading := self._read()), reading.unit()

    def _count(self, inputs: Inputs) -> Work:
        from focl.compiler import pipeline

        counts = pipeline.count(self._parsed[1], self._name, *inputs, self._on_cpu)
        nbytes, operations, far = counts.nbytes, counts.operations, counts.scattering
        unknown = {"traffic": nbytes, "arithmetic": operations}
        whys = [f"its {x} {each.value}" for x, each in unknown.items() if isinstance(each, Enum)]
        singles, doubles = operations if isinstance(operations, tuple) else (None, None)
        return Work(
            nbytes if isinstance(nbytes, int) else None,
            singles,
            doubles,
            "; ".join(whys),
            self._location(counts.stray_doubles) if counts.stray_doubles else "",
            far and (self._location(far.line), far.array, far.stride),
        )

    def _location(self, line: int) -> str:
        return call_sites.spelled(self._traced.locate(line)[:2])

    @functools.cached_property
    def _traced(self) -> Source:
        from focl.compiler import origins

        return origins.traced(self._parsed[0].source, [*call_sites.files])
