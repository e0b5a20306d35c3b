"""Built programs, their kernels, and what the driver reports about them."""

import copy
import os
import re
import struct
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

import pyopencl as cl

from focl.driver import elsewhere
from focl.driver.context import Context
from focl.driver.native import NULL, check, ffi, lib
from focl.driver.patching import unhooked
from focl.driver.pocl_cpu import lacks_cpu_name
from focl.driver.status import failure, translating
from focl.errors import CompileError, DeviceError

AddressSpace = Literal["global", "constant", "local", "private"]

_SPACES: dict[int, AddressSpace] = {
    cl.kernel_arg_address_qualifier.GLOBAL: "global",
    cl.kernel_arg_address_qualifier.CONSTANT: "constant",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
    cl.kernel_arg_address_qualifier.PRIVATE: "private",
}
_DECLARED = [
    int(getattr(cl.kernel_arg_info, what))
    for what in ("NAME", "TYPE_NAME", "ADDRESS_QUALIFIER", "TYPE_QUALIFIER")
]
_CONST = int(cl.kernel_arg_type_qualifier.CONST)
_REJECTIONS = {
    cl.status_code.BUILD_PROGRAM_FAILURE,
    cl.status_code.INVALID_BUILD_OPTIONS,
    cl.status_code.INVALID_BINARY,
    cl.status_code.COMPILER_NOT_AVAILABLE,
}
# What NVIDIA and Intel say of every clean build.
_CHATTER = re.compile(
    r"^(.*is a kernel, so overriding noinline attribute.*|(Compilation|Linking|Device build)"
    r' (started|done)|Options used by backend compiler.*|Kernel ["<].* vectorized.*|Done\.'
    r"|.*remark: .*\d+ instructions in function)$\n?",
    re.MULTILINE,
)
# PoCL renames built-in functions with macros, which catch anything else of the same name.
_POCL_PREFIX = re.compile(r"\b_cl_")
_NO_PARAMETERS = re.compile(r"(\b(?:__)?kernel\s[^;{}]{0,200}?\bvoid\s+\w+\s*)\(\s*(?:void\s*)?\)")
DESCRIBE = "-cl-kernel-arg-info"
_BYTES, _SIZE_OUT = ffi.typeof("char[]"), ffi.typeof("size_t *")
_USUAL_ANSWER = 256


class _RefusalError(Exception):
    def __init__(self, code: int) -> None:
        self.code = code


REFUSALS = (cl.Error, _RefusalError)
"""What setting an argument raises. Each has the driver's status as its `code`."""


class Declaration(NamedTuple):
    """A kernel parameter as it is written. Typedefs are not resolved."""

    name: str
    type_name: str
    space: AddressSpace
    const: bool


class Build:
    """A program built for one device, from text or from a binary."""

    def __init__(
        self,
        context: Context,
        code: str | bytes,
        options: Sequence[str],
        *,
        described: bool = False,
    ) -> None:
        """Only a build that is `described` can give `declarations`.

        A binary must be given the `options` of the build that it came from, or none.
        """
        self._device = device = context.info.cl
        self._is_pocl = context.info.is_pocl
        padded = _padded(code, context) if described else None
        self.options = (*options, DESCRIBE) if described and not padded else tuple(options)
        # The raw program: PyOpenCL's wrapper would warn of each log and keep a second cache.
        program: Any = None
        spelled, log = os.fsencode(" ".join(self.options)), ""
        if isinstance(code, str) and elsewhere.is_due(context.info):
            code, log = elsewhere.binary_of(context.info, code, spelled) or (code, "")
        try:
            if isinstance(code, str):
                program = cl._cl._Program(context.cl, code)
            else:
                program = cl._cl._Program(context.cl, [device], [code])
            program._build(spelled, [device])
        except cl.Error as error:
            refusal = failure(error.code, "Building the program")
            if error.code not in _REJECTIONS:
                raise refusal from error
            log = self._read_log(program) if program else ""
            if "unknown target CPU" in log and lacks_cpu_name(device):
                raise DeviceError(
                    f"{context.info.name} can build nothing, because this PoCL is older than the "
                    "CPU. Run `pip install \".[intel]\"` in focl's source folder, for Intel's CPU "
                    "runtime, which also runs on AMD's CPUs."
                ) from None
            raise CompileError(str(refusal), log) from None
        self._twin = Build(context, padded, options, described=True) if padded else None
        self._program = program
        self._described: dict[str, BuiltKernel] = {}
        self._binary = code if isinstance(code, bytes) else b""
        self.log = (
            self._read_log(program) if isinstance(code, str) else _CHATTER.sub("", log).strip()
        )
        self.names = {_POCL_PREFIX.sub("", name): name for name in _kernel_names(program)}

    def with_program(self, program: Any) -> "Build":
        """A build whose kernels come from another built program of the same text."""
        other = copy.copy(self)
        other._program, other._described = program, {}
        return other

    def _read_log(self, program: Any) -> str:
        with translating("Reading a build log"):
            log = program.get_build_info(self._device, cl.program_build_info.LOG)
        return _CHATTER.sub("", log).strip()

    @property
    def binary_needs_rest(self) -> bool:
        """PoCL aborts if it is asked for the binary while a kernel with a fixed group runs."""
        if self._binary or not self._is_pocl:
            return False
        kernels = (
            BuiltKernel(self._program.int_ptr, name, self._device.int_ptr)
            for name in self.names.values()
        )
        return any(each.required_group for each in kernels)

    def binary(self) -> bytes:
        """Asked for only once, because PoCL compiles each kernel again to answer."""
        if not self._binary:
            with translating("Reading a program's binary"):
                place = self._program.get_info(cl.program_info.DEVICES).index(self._device)
                self._binary = bytes(self._program.get_info(cl.program_info.BINARIES)[place])
        return self._binary

    def declarations(self, name: str) -> tuple[Declaration, ...]:
        kernel = self._described[name] = self.kernel(name)
        if self._twin and kernel.parameter_count:
            return self._twin.declarations(name)
        return tuple(map(kernel.declaration, range(kernel.parameter_count)))

    def kernel(self, name: str) -> "BuiltKernel":
        """A new kernel object, with arguments of its own."""
        unused = self._described.pop(name, None)
        return unused or BuiltKernel(self._program.int_ptr, self.names[name], self._device.int_ptr)


def _kernel_names(program: Any) -> list[str]:
    try:
        if not program.get_info(cl.program_info.NUM_KERNELS):  # NVIDIA's would crash at the names.
            return []
        return [name for name in program.get_info(cl.program_info.KERNEL_NAMES).split(";") if name]
    except cl.Error as error:
        if error.code == cl.status_code.INVALID_PROGRAM_EXECUTABLE:  # Intel's way to say "none".
            return []
        raise failure(error.code, "Listing a program's kernels") from error


def _padded(code: str | bytes, context: Context) -> str | None:
    """Text to take the signatures from, if the real text will not give them.

    Asked for signatures, NVIDIA's compiler emits bad PTX for a kernel without parameters.
    """
    if not context.info.is_nvidia or isinstance(code, bytes):
        return None
    padded, count = _NO_PARAMETERS.subn(r"\1(int focl_unused)", code)
    return padded if count else None


class BuiltKernel:
    """One kernel object: its handle, its limits, and how to set its arguments."""

    def __init__(self, program: int, name: str, device: int) -> None:
        self.name = _POCL_PREFIX.sub("", name)
        status = ffi.new("int *")
        kernel = lib.clCreateKernel(program, name.encode(), status)
        check(status[0], f"Creating the kernel {name}")
        self._kernel = ffi.gc(kernel, lib.clReleaseKernel)
        self.handle = int(ffi.cast("handle", kernel))
        self._room, self._size = ffi.new(_BYTES, _USUAL_ANSWER), ffi.new(_SIZE_OUT)
        (self.parameter_count,) = self._ask("I", lib.clGetKernelInfo, cl.kernel_info.NUM_ARGS)
        info, query = cl.kernel_work_group_info, lib.clGetKernelWorkGroupInfo
        # Asked before any argument is set, so `local` parameters do not count yet.
        (self.local_memory,) = self._ask("Q", query, device, info.LOCAL_MEM_SIZE)
        (self.private_memory,) = self._ask("Q", query, device, info.PRIVATE_MEM_SIZE)
        (self.largest_group,) = self._ask("N", query, device, info.WORK_GROUP_SIZE)
        multiple = info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE
        (self.group_multiple,) = self._ask("N", query, device, multiple)
        required = self._ask("3N", query, device, info.COMPILE_WORK_GROUP_SIZE)
        self.required_group = required if all(required) else None

    def set_argument(self, index: int, value: bytes) -> None:
        if status := lib.clSetKernelArg(self.handle, index, len(value), value):
            raise _RefusalError(status)

    def set_checked(self, index: int, value: bytes) -> None:
        """As `set_argument`, but with a focl error."""
        check(lib.clSetKernelArg(self.handle, index, len(value), value), "Setting an argument")

    def quick_setter(self) -> Callable[[int, bytes], None]:
        """PyOpenCL's `set_argument`: five times as quick, but the first takes 10 ms to get."""
        kernel = cl.Kernel.from_int_ptr(self.handle)
        setter: Callable[[int, bytes], None] = unhooked("Kernel._set_arg_buf").__get__(kernel)
        return setter

    def set_local_size(self, index: int, nbytes: int) -> None:
        check(lib.clSetKernelArg(self.handle, index, nbytes, NULL), "Reserving local memory")

    def declaration(self, index: int) -> Declaration:
        name, type_name, space, qualifiers = [
            self._answer(lib.clGetKernelArgInfo, index, what) for what in _DECLARED
        ]
        return Declaration(
            as_written(name),
            as_written(type_name),
            _SPACES[int.from_bytes(space, sys.byteorder)],
            bool(int.from_bytes(qualifiers, sys.byteorder) & _CONST),
        )

    def _ask(self, layout: str, query: Callable[..., int], *question: int) -> tuple[int, ...]:
        answer = bytearray(struct.calcsize(layout))
        status = query(self.handle, *question, len(answer), ffi.from_buffer(answer), NULL)
        check(status, "Querying a kernel")
        return struct.unpack(layout, answer)

    def _answer(self, query: Callable[..., int], *question: int) -> bytes:
        size = self._size
        if query(self.handle, *question, len(self._room), self._room, size):
            check(query(self.handle, *question, 0, NULL, size), "Querying a kernel")
            self._room = ffi.new(_BYTES, size[0])
            check(query(self.handle, *question, size[0], self._room, NULL), "Querying a kernel")
        return ffi.buffer(self._room, size[0])[:]


def as_written(answer: bytes) -> str:
    text = answer.rstrip(b"\0").decode(errors="replace")
    return _POCL_PREFIX.sub("", text) if "_cl_" in text else text
