"""Programs that were built before: saved by focl with their signatures, or a vendor's own."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np
from numpy.lib.format import descr_to_dtype

from focl.compiler import loader
from focl.compiler.facts import KernelFacts
from focl.compiler.frontend import preamble
from focl.compiler.interface import Interface, RefusalError
from focl.compiler.passes.base import Pass
from focl.compiler.types import Kind, Type
from focl.compiler.unit import Dialect
from focl.config.settings import Config
from focl.driver.build import DESCRIBE, Build, Declaration
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl import require_linker, require_loadable
from focl.errors import ArgumentError, CompileError, DeviceError
from focl.files import StrPath, read_limited, replacing
from focl.runtime.context import DeviceContext
from focl.runtime.memory.datatypes import COMPLEX, VOID, CType, built_in
from focl.runtime.programs import saved
from focl.runtime.programs.compiled import CompiledProgram, Known
from focl.runtime.programs.options import BuildOptions
from focl.runtime.programs.reading import Reading
from focl.runtime.programs.signature import Signatures, Slot, element_of
from focl.sizes import Sizes
from focl.units import GiB

LARGEST_FILE = GiB
_NO_SOURCE = "a binary with no source"


class _Saved(msgspec.Struct):
    device: str
    options: tuple[str, ...]
    """Those that the binary was built with."""
    sizes: tuple[dict[str, int], dict[str, str]]
    kernels: Signatures


class BinaryProgram(CompiledProgram):
    """Without source to analyse, each kernel runs exactly as it was built."""

    def rewrite(self, name: str, passes: Sequence[Pass]) -> tuple[str, Interface]:
        raise RefusalError(_NO_SOURCE)

    def reading(self) -> Reading:
        raise RefusalError(_NO_SOURCE)

    def resized(self, values: Mapping[str, int]) -> CompiledProgram:
        raise ArgumentError("The sizes of a binary are fixed. Compile its source to change them.")

    def _measure(self, names: Sequence[str]) -> dict[str, CType]:
        return dict.fromkeys(names, VOID)


def save(program: CompiledProgram, path: StrPath) -> None:
    content = packed(program)
    with replacing(path, binary=True) as file:
        file.write(content)


def packed(program: CompiledProgram) -> bytes:
    if program.known.checks_assertions:
        raise ArgumentError(
            "A binary cannot check assertions. To save this program without them, compile it "
            'with defines={"NDEBUG": 1}.'
        )
    sizes = dict(program.sizes), program.sizes.classes
    header = _Saved(
        _identity(program.context.info), program.build.options, sizes, program.known.signatures
    )
    if program.build.binary_needs_rest:
        program.context.sync()
    return saved.pack(header, program.build.binary())


def load(
    context: DeviceContext, path: StrPath, prototypes: StrPath | None, config: Config
) -> CompiledProgram:
    return unpacked(context, read_limited(path, LARGEST_FILE), path, prototypes, config)


def unpacked(
    context: DeviceContext, binary: bytes, path: StrPath, prototypes: StrPath | None, config: Config
) -> CompiledProgram:
    """`path` is for messages."""
    is_ours = binary.startswith(saved.MAGIC) or saved.MAGIC.startswith(binary)
    header = _Saved(_identity(context.info), (), ({}, {}), {})
    if is_ours:
        header, binary = _opened(path, binary, header.device)
    require_linker(context.info)
    try:
        if not is_ours:
            require_loadable(context.info, binary)
        build = Build(context.driver, binary, header.options)
    except (CompileError, DeviceError) as error:
        raise CompileError(
            f"{path} is not a whole binary for {context.info.name} and its driver. {error}"
        ) from None
    if prototypes is None and not is_ours:
        raise ArgumentError(
            f"{path} was not saved by focl, so it has no signatures. Pass signatures= the "
            'kernels\' source file, or prototypes such as "kernel void scale(global float *x);".'
        )
    signatures = header.kernels if prototypes is None else _declared(prototypes)
    _check(signatures, build)
    text = f"// binary {saved.digest(binary).decode()}"
    options = BuildOptions(text, {}, [], header.options, Sizes(*header.sizes))
    program = BinaryProgram(context, options, replace(config, debug=False, dump_dir=None))
    program.build = build
    program.known = Known(signatures, {name: _facts(slots) for name, slots in signatures.items()})
    return program


def _opened(path: StrPath, content: bytes, device: str) -> tuple[_Saved, bytes]:
    try:
        version, text, binary = saved.unpack(content)
        header = _from_version_1(json.loads(text)) if version == 1 else saved.decode(text, _Saved)
        if header.device != device:
            raise ValueError(f"it was built for {header.device}, not for {device}")
    except saved.UNREADABLE as error:
        raise CompileError(f"Cannot load {path}: {error}. Build and save it again.") from None
    return header, binary


def _from_version_1(header: dict[str, Any]) -> _Saved:
    """It has NumPy's descriptions of dtypes, and leaves out an option that focl added."""

    def slot(record: list[Any]) -> Slot:
        *fields, (description, shape, lanes), written = record
        declaration, dtype = Declaration(*fields), descr_to_dtype(description)
        ctype = CType(np.dtype((dtype, tuple(shape))) if shape else dtype, lanes)
        return Slot(
            declaration,
            COMPLEX.get(element_of(declaration), ctype) if ctype.opaque else ctype,
            written,
        )

    kernels = {name: [*map(slot, slots)] for name, slots in dict(header["kernels"]).items()}
    options = (*header["options"], *[DESCRIBE] * all(kernels.values()))
    return _Saved(header["device"], options, tuple(header["sizes"]), kernels)


def _identity(info: DeviceInfo) -> str:
    # PoCL's binaries are tied to its version. Other drivers say for themselves.
    return f"{info.name} ({info.platform}{f' {info.driver}' * info.is_pocl})"


def _facts(slots: Sequence[Slot]) -> KernelFacts:
    only_read = frozenset(place for place, slot in enumerate(slots) if not slot.written)
    return msgspec.structs.replace(KernelFacts.unknown(_NO_SOURCE), only_read=only_read)


def _declared(prototypes: StrPath) -> Signatures:
    """Signatures read without the device's compiler, so the layout of a struct is not known."""
    from focl.compiler.frontend.program import prototypes_in

    source = loader.load(prototypes)
    try:
        for name in filter(preamble.is_likely_macro, preamble.deciding_names(source.text)):
            if re.search(rf"#\s*(?:el)?if.*\b{name}\b.*\n(?!\s*#\s*(?:pragma|error))", source.text):
                raise RefusalError(f"a condition on {name}, which only a compiler can decide")
        kernels = prototypes_in(source, Dialect())
    except RefusalError as obstacle:
        raise ArgumentError(f"Cannot read the signatures: {obstacle}.") from None
    return {name: [*_slots(parameters)] for name, parameters in kernels.items()}


def _slots(parameters: Mapping[str, Type]) -> Iterator[Slot]:
    for name, type in parameters.items():
        element = type.element if type.is_pointer else type
        spelled = element.record.name if element.record else element.name.split()[-1]
        spelled += str(element.length) * element.is_vector
        space: Any = element.space or "global" if type.is_pointer else "private"
        if element.kind is Kind.OPAQUE and spelled.startswith("image"):
            space = "global"
        const = "const" in element.qualifiers or "read_only" in element.name
        declaration = Declaration(name, spelled + "*" * type.is_pointer, space, const)
        yield Slot(declaration, built_in(spelled) or VOID, space == "global" and not const)


def _check(signatures: Signatures, build: Build) -> None:
    for name, slots in signatures.items():
        if name not in build.names:
            raise ArgumentError(
                f"The binary has no kernel {name}. It has: {', '.join(build.names)}."
            )
        if (count := build.kernel(name).parameter_count) != len(slots):
            raise ArgumentError(f"{name} has {count} parameters, but its signature {len(slots)}.")
