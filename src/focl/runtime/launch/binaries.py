"""Programs that were built before: saved by focl with their signatures, or a vendor's own."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from focl.config.settings import Config
from focl.driver.build import AddressSpace, Build, Declaration
from focl.driver.discovery import DeviceInfo
from focl.driver.pocl import require_linker, require_loadable
from focl.errors import ArgumentError, CompileError, DeviceError
from focl.files import StrPath, read_limited, replacing
from focl.runtime.launch import saved
from focl.runtime.launch.module import Module, element_of
from focl.runtime.launch.options import BuildOptions
from focl.runtime.launch.parameters import Slot
from focl.runtime.launch.saved import Signatures
from focl.runtime.memory.datatypes import VOID, CType, built_in
from focl.source import loader
from focl.source.analysis import OBSTACLES, analyse
from focl.source.declarations import Variable
from focl.source.text import NotUnderstoodError
from focl.tuning.sizes import Sizes
from focl.units import GiB

if TYPE_CHECKING:
    from focl.runtime.context import DeviceContext

LARGEST_FILE = GiB


class BinaryModule(Module):
    """Without source to analyse, each kernel runs exactly as it was built."""

    def __init__(
        self,
        context: "DeviceContext",
        recipe: BuildOptions,
        config: Config,
        build: Build,
        signatures: Signatures,
        device: object,
    ) -> None:
        self.build = build
        self.signatures = signatures
        super().__init__(context, recipe, config, device)

    def _prepare(self) -> None:
        require_linker(self.context.info)

    def resized(self, values: Mapping[str, int]) -> Module:
        raise ArgumentError("The sizes of a binary are fixed. Compile its source to change them.")

    def types(self, names: Sequence[str]) -> dict[str, CType]:
        slots = [slot for slots in self.signatures.values() for slot in slots]
        known = {element_of(slot.declaration): slot.ctype for slot in slots}
        return {name: known.get(name, VOID) for name in names}


def save(module: Module, path: StrPath) -> None:
    if module.analysis.checks_assertions:
        raise ArgumentError(
            "A binary cannot check assertions. To save this program without them, compile it "
            'with defines={"NDEBUG": 1}.'
        )
    header = {
        "device": _identity(module.context.info),
        "options": list(module.recipe.options),
        "sizes": [dict(module.sizes), module.sizes.classes],
    }
    content = saved.pack(header, module.signatures, module.build.binary())
    with replacing(path, binary=True) as file:
        file.write(content)


def load(
    context: "DeviceContext",
    path: StrPath,
    prototypes: StrPath | None,
    config: Config,
    device_: object,
) -> Module:
    binary = read_limited(path, LARGEST_FILE)
    signatures, options, sizes = None, [], Sizes({}, {})
    if binary.startswith(saved.MAGIC) or saved.MAGIC.startswith(binary):
        try:
            header, signatures, binary = saved.unpack(binary)
            if header["device"] != (device := _identity(context.info)):
                raise ValueError(f"it was built for {header['device']}, not for {device}")
            options, sizes = header["options"], Sizes(*header["sizes"])
        except saved.UNREADABLE as error:
            raise CompileError(f"Cannot load {path}: {error}. Build and save it again.") from None
    try:
        if signatures is None:
            require_loadable(context.info, binary)
        build = Build(context.driver, binary, options)
    except (CompileError, DeviceError) as error:
        raise CompileError(
            f"{path} is not a whole binary for {context.info.name} and its driver. {error}"
        ) from None
    if prototypes is not None:
        signatures = _declared(prototypes)
    if signatures is None:
        raise ArgumentError(
            f"{path} was not saved by focl, so it has no signatures. Pass signatures= the "
            'kernels\' source file, or prototypes such as "kernel void scale(global float *x);".'
        )
    _check(signatures, build)
    recipe = BuildOptions(f"// binary {saved.digest(binary).decode()}", {}, [], options, sizes)
    return BinaryModule(context, recipe, config, build, signatures, device_)


def _identity(info: DeviceInfo) -> str:
    # PoCL's binaries are tied to its version. Other drivers say for themselves.
    return f"{info.name} ({info.platform}{f' {info.driver}' * info.is_pocl})"


def _declared(prototypes: StrPath) -> Signatures:
    """Signatures read with no compiler, so the layout of a struct is not known."""

    def no_compiler(conditions: Sequence[str]) -> list[bool]:
        raise NotUnderstoodError(f"the condition {conditions[0]}, which only a compiler can decide")

    source = loader.load(prototypes)
    text = re.sub(r"(kernel\b[^;{}]*\))\s*;", r"\1 {}", source.text)
    try:
        kernels = analyse(source._replace(text=text), no_compiler).unit.kernels
        return {each.name: [*map(_declared_slot, each.parameters)] for each in kernels}
    except OBSTACLES as obstacle:
        raise ArgumentError(f"Cannot read the signatures: {obstacle}.") from None


def _declared_slot(parameter: Variable) -> Slot:
    kind = parameter.type.decayed
    const = "const" in parameter.declaration.text.partition("*")[0].split()
    space: AddressSpace = "private"
    if kind.is_pointer or kind.base.startswith("image"):
        space = next((each for each in ("constant", "local") if each == kind.space), "global")
    declaration = Declaration(parameter.name, kind.base + "*" * kind.is_pointer, space, const)
    return Slot(declaration, built_in(kind.base) or VOID, space == "global" and not const)


def _check(signatures: Signatures, build: Build) -> None:
    for name, slots in signatures.items():
        if name not in build.names:
            raise ArgumentError(
                f"The binary has no kernel {name}. It has: {', '.join(build.names)}."
            )
        if (count := build.kernel(name).parameter_count) != len(slots):
            raise ArgumentError(f"{name} has {count} parameters, but its signature {len(slots)}.")
    build.names = {name: build.names[name] for name in signatures}
