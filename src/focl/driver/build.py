"""Built programs, their kernels, and what the driver reports about them."""

import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import pyopencl as cl

from focl.driver.context import Context
from focl.driver.status import failure, translating
from focl.errors import CompileError

AddressSpace = Literal["global", "constant", "local", "private"]

_SPACES: dict[int, AddressSpace] = {
    cl.kernel_arg_address_qualifier.GLOBAL: "global",
    cl.kernel_arg_address_qualifier.CONSTANT: "constant",
    cl.kernel_arg_address_qualifier.LOCAL: "local",
    cl.kernel_arg_address_qualifier.PRIVATE: "private",
}
_REJECTIONS = {
    cl.status_code.BUILD_PROGRAM_FAILURE,
    cl.status_code.INVALID_BUILD_OPTIONS,
    cl.status_code.INVALID_BINARY,
    cl.status_code.COMPILER_NOT_AVAILABLE,
}
# What NVIDIA and Intel say of every clean build.
_CHATTER = re.compile(
    r"^(.*is a kernel, so overriding noinline attribute.*|(Compilation|Linking|Device build)"
    r' (started|done)|Options used by backend compiler.*|Kernel ["<].* vectorized.*|Done\.)$\n?',
    re.MULTILINE,
)
# PoCL renames built-in functions with macros, which catch kernels of the same name.
_POCL_PREFIX = "_cl_"


class Declaration(NamedTuple):
    """A kernel parameter as it is written. Typedefs are not resolved."""

    name: str
    type_name: str
    space: AddressSpace
    const: bool


class Build:
    """A program built for one device, from text or from a binary."""

    def __init__(self, context: Context, code: str | bytes, options: Sequence[str]) -> None:
        self._device = device = context.info.cl
        # The raw program: PyOpenCL's wrapper would warn of each log and keep a second cache.
        program: Any = None
        try:
            if isinstance(code, str):
                program = cl._cl._Program(context.cl, code.encode())
            else:
                program = cl._cl._Program(context.cl, [device], [code])
            program._build(" ".join([*options, "-cl-kernel-arg-info"]).encode(), [device])
        except cl.Error as error:
            refusal = failure(error.code, "Building the program")
            if error.code not in _REJECTIONS:
                raise refusal from error
            raise CompileError(str(refusal), self._read_log(program) if program else "") from None
        self._program = program
        self.log = self._read_log(program)
        with translating("Listing a program's kernels"):
            names = filter(None, program.get_info(cl.program_info.KERNEL_NAMES).split(";"))
        self.names = {name.removeprefix(_POCL_PREFIX): name for name in names}

    def _read_log(self, program: Any) -> str:
        with translating("Reading a build log"):
            log = program.get_build_info(self._device, cl.program_build_info.LOG)
        return _CHATTER.sub("", log).strip()

    def binary(self) -> bytes:
        with translating("Reading a program's binary"):
            devices = self._program.get_info(cl.program_info.DEVICES)
            return bytes(
                self._program.get_info(cl.program_info.BINARIES)[devices.index(self._device)]
            )

    def kernel(self, name: str) -> "BuiltKernel":
        """A new kernel object, with arguments of its own."""
        with translating(f"Creating the kernel {name}"):
            return BuiltKernel(cl.Kernel(self._program, self.names[name]), self._device)


class BuiltKernel:
    def __init__(self, kernel: cl.Kernel, device: cl.Device) -> None:
        self._kernel: Any = kernel
        self.handle = kernel.int_ptr
        self.parameter_count = kernel.num_args
        info, query = cl.kernel_work_group_info, kernel.get_work_group_info
        # Asked before any argument is set, so `local` parameters do not count yet.
        self.local_memory = query(info.LOCAL_MEM_SIZE, device)
        self.private_memory = query(info.PRIVATE_MEM_SIZE, device)
        self.group_multiple = query(info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE, device)
        self.largest_group = query(info.WORK_GROUP_SIZE, device)
        required = tuple(query(info.COMPILE_WORK_GROUP_SIZE, device))
        self.required_group = required if all(required) else None

    def declarations(self) -> tuple[Declaration, ...]:
        info, query = cl.kernel_arg_info, self._kernel.get_arg_info
        with translating("Reading a kernel's signature"):
            return tuple(
                Declaration(
                    query(index, info.NAME),
                    query(index, info.TYPE_NAME),
                    _SPACES[query(index, info.ADDRESS_QUALIFIER)],
                    bool(query(index, info.TYPE_QUALIFIER) & cl.kernel_arg_type_qualifier.CONST),
                )
                for index in range(self.parameter_count)
            )
