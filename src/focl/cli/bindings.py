"""`focl bindings`"""

import keyword
import os
import re
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import jinja2
import typer

import focl
from focl.cli import building
from focl.cli.output import DeviceOption, output_option
from focl.files import read_limited, replacing
from focl.runtime.launch import parameters
from focl.runtime.launch.launcher import python_name
from focl.runtime.programs.signature import element_of
from focl.terminal import printable
from focl.units import MiB

_LARGEST_MODULE = 16 * MiB
# The names that the generated module uses itself.
_RESERVED = {
    "Any", "Axis", "Float", "Group", "Int", "Kernel", "Kernels", "Launch", "Path", "Protocol",
    "TypeVar", "cast", "complex", "dict", "float", "focl", "int", "np", "program", "slice", "str",
    "tuple",
}  # fmt: skip
_COMMENT_ABOVE = (
    r"(?m)^((?:[ \t]*//.*\n)+|[ \t]*/\*(?:[^*]|\*(?!/))*\*/[ \t]*\n)[^;{{}}#/]*\b{}\s*\("
)


class _Member(NamedTuple):
    name: str
    attribute: str
    protocol: str
    parameters: str
    doc: str


def bindings(
    file: building.FileArgument,
    output: Annotated[list[Path] | None, output_option("The module; FILE.py by default.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Fail if it is out of date.")] = False,
    define: building.Defines = None,
    include: building.Includes = None,
    size: building.NamedSizes = None,
    options: building.Options = None,
    device: DeviceOption = None,
) -> None:
    """Write a Python module with a typed, documented member for each kernel."""
    if wrong := [path for path in output or () if path.suffix != ".py"]:
        raise focl.ArgumentError(f"The bindings go in a .py file, not in {wrong[0]}.")
    words, sizes = building.compiler_words(define, options), building.declared_sizes(size)
    folders = include or []
    program = focl.device(device).compile(file, include_dirs=folders, options=words, sizes=sizes)
    for path in output or [file.with_suffix(".py")]:
        text = _render(
            program,
            file_name=file.name,
            source=_relative(file, path),
            include_dirs=[_relative(folder, path) for folder in folders],
            options=tuple(words),
            declared_sizes=sizes,
        )
        _save(text, path, check=check)


def _save(text: str, output: Path, *, check: bool) -> None:
    saved = read_limited(output, _LARGEST_MODULE) if output.exists() else b""
    lines = saved.decode("utf-8-sig", "replace").splitlines()
    if check:
        if lines != text.splitlines():
            raise focl.Error(f"{output} is out of date. Run the same command without --check.")
    elif lines and "`focl bindings`" not in lines[0]:
        raise focl.Error(f"{output} was not written by this command. Remove it, or use -o.")
    else:
        with replacing(output) as module:
            module.write(text)


def _render(program: focl.Program, **settings: Any) -> str:
    kernels = [program[name] for name in sorted(program)]
    slots = [parameter.slot for kernel in kernels for parameter in kernel.compiled.parameters]
    structs = {element_of(each.declaration): each.ctype.dtype for each in slots}
    in_module, in_class = set(_RESERVED), set(_RESERVED)
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("focl.cli"), trim_blocks=True, keep_trailing_newline=True
    )
    templates.filters.update(repr=repr, text=_docstring_text)
    return templates.get_template("bindings.py.jinja").render(
        structs={
            _claim(name.split()[-1], in_module): dtype
            for name, dtype in structs.items()
            if dtype.names
        },
        kernels=[_member(kernel, in_module, in_class) for kernel in kernels],
        sizes={
            _claim(name, in_class): (name, kind) for name, kind in program.sizes.classes.items()
        },
        **settings,
    )


def _member(kernel: focl.Kernel, in_module: set[str], in_class: set[str]) -> _Member:
    taken = {"local"}
    names = [_claim(python_name(each.name), taken) for each in kernel.compiled.parameters]
    pairs = list(zip(names, kernel.compiled.parameters, strict=True))
    listed = [_claim("self", taken), *(f"{name}: {_annotation(each)}" for name, each in pairs)]
    # The launcher does not know the names that had to be made up.
    if any(name != python_name(each.name) for name, each in pairs):
        listed.append("/")
    listed += ["*", "local: Group = None"]
    signature = ", ".join(listed)
    if len(signature) > 70:
        signature = "".join(f"\n        {each}," for each in listed) + "\n    "
    protocol = _claim(f"{kernel.name.title().replace('_', '')}Launch", in_module)
    return _Member(kernel.name, _claim(kernel.name, in_class), protocol, signature, _doc(kernel))


def _annotation(parameter: parameters.Parameter) -> str:
    dtype = parameter.slot.ctype.dtype
    if isinstance(parameter, parameters.Pointer):
        return "focl.Array | None"
    if isinstance(parameter, parameters.LocalPointer):
        return "focl.Local"
    if dtype.kind == "c":
        return "complex | np.complexfloating[Any, Any]"
    if dtype.names or dtype.base.kind not in "iuf":
        return "Any"
    number = "Float" if dtype.base.kind == "f" else "Int"
    if not dtype.shape:
        return number
    pair = " | complex" * (number == "Float" and dtype.shape == (2,))
    return f"tuple[{', '.join([number] * parameter.slot.ctype.lanes)}] | np.ndarray[Any, Any]{pair}"


def _doc(kernel: focl.Kernel) -> str:
    """The comment above the kernel, and its signature."""
    found = re.search(
        _COMMENT_ABOVE.format(re.escape(kernel.name)), kernel.compiled.program.source.text
    )
    lines = [line.strip(" \t/*") for line in (found[1] if found else "").splitlines()]
    comment = "\n".join(lines).strip()
    return f"{comment}\n\n{kernel.signature}" if comment else kernel.signature


def _claim(name: str, taken: set[str]) -> str:
    """A Python name like `name` that nothing else in its scope has."""
    name = re.sub(r"^_+(?=_)|\W", "", name, flags=re.ASCII)
    name = name if name.isidentifier() else f"_{name}"
    while name in taken or keyword.iskeyword(name):
        name += "_"
    taken.add(name)
    return name


def _docstring_text(text: str) -> str:
    lines = map(printable, text.split("\n"))
    return "\n".join(lines).replace("\\", "\\\\").replace('"', '\\"')


def _relative(path: Path, output: Path) -> str:
    return Path(os.path.relpath(path.resolve(), output.resolve().parent)).as_posix()
