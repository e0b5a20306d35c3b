"""The names that OpenCL C provides, by what they let a kernel do.

These are allow-lists: a kernel that uses any other name without defining it is not understood.
"""

import re
from enum import Enum, auto

ADDRESS_SPACES = ("global", "local", "constant", "private", "generic")
QUALIFIERS = (*ADDRESS_SPACES, "kernel", "read_only", "write_only", "read_write")
ASSERTIONS = ("assert", "assertf")
_HARMLESS_ATTRIBUTES = """
    aligned always_inline const endian ext_vector_type noinline nosvm opencl_unroll_hint
    overloadable packed pure unused vec_type_hint work_group_size_hint
"""

_WIDTH = "(?:2|3|4|8|16)?"
_NUMBER = "(?:u?(?:char|short|int|long)|half|float|double)"
_ROUNDING = "(?:_rt[enpz])?"
_TYPE = re.compile(
    rf"{_NUMBER}{_WIDTH}|bool|void|signed|unsigned|size_t|ptrdiff_t|u?intptr_t|sampler_t|event_t"
    r"|image[123]d\w*_t|cl_mem_fence_flags|memory_(?:order|scope)"
    r"|atomic_(?:u?int|u?long|float|double|flag|size_t|u?intptr_t|ptrdiff_t)"
)
_CONSTANT = re.compile(
    r"(?:CLK?|FLT|DBL|HALF|FP|M)_[A-Z\d_a-z]+|[SU]?(?:CHAR|SHRT|INT|LONG)_(?:MAX|MIN|BIT)"
    r"|MAXFLOAT|HUGE_VALF?|INFINITY|NAN|NULL|true|false|memory_(?:order|scope)_\w+"
    r"|__(?:FILE|func|OPENCL_VERSION|OPENCL_C_VERSION)__"
)
_DRIVER_MACRO = re.compile(r"[_a-z].*|(?:POCL|LLVM|CLANG|NV|AMD|INTEL|ATOMIC)_\w+|MAX_WORK_DIM")
_INCLUDE_GUARD = re.compile(r"\w+_(?:H|HPP|CLH?|INCLUDED)_*")

_ARITHMETIC = """
    abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh
    atanpi bitselect cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance divide
    dot erf erfc exp exp10 exp2 expm1 fabs fdim floor fma fmax fmin fmod fract frexp hadd hypot
    ilogb isequal isfinite isgreater isgreaterequal isinf isless islessequal islessgreater isnan
    isnormal isnotequal isordered isunordered ldexp length lgamma lgamma_r log log10 log1p log2 logb
    mad mad24 mad_hi mad_sat max maxmag min minmag mix modf mul24 mul_hi nan nextafter normalize
    popcount pow pown powr radians recip remainder remquo rhadd rint rootn rotate round rsqrt
    select shuffle shuffle2 sign signbit sin sincos sinh sinpi smoothstep sqrt step sub_sat tan
    tanh tanpi tgamma trunc upsample get_work_dim __builtin_expect
"""


class Builtin(Enum):
    """What a built-in function does, as far as the analysis cares."""

    PURE = auto()  # It may store through a pointer that it is given.
    READ = auto()
    GLOBAL_ID = auto()
    RANGE = auto()
    GROUP = auto()
    BARRIER = auto()  # Every item of a work-group must reach it.
    ATOMIC = auto()
    FENCE = auto()
    PRINT = auto()
    ASSERTION = auto()


_FUNCTIONS = {
    Builtin.PURE: (
        rf"(?:convert|as)_(?:{_NUMBER}{_WIDTH}|size_t)(?:_sat)?{_ROUNDING}"
        rf"|vstore(?:a?_half)?{_WIDTH}{_ROUNDING}|write_image(?:f|h|i|ui)"
    ),
    Builtin.READ: rf"vload(?:a?_half)?{_WIDTH}|prefetch|read_image(?:f|h|i|ui)|get_image_\w+",
    Builtin.GLOBAL_ID: "get_global_id",
    Builtin.RANGE: "get_global_(?:size|offset)",
    Builtin.GROUP: (
        r"get_(?:local_(?:id|size|linear_id)|enqueued_local_size|group_id|num_groups"
        r"|global_linear_id|\w*sub_group\w*)|(?:intel_)?sub_group_\w+"
    ),
    Builtin.BARRIER: r"barrier|work_group_\w+|async_work_group_\w*copy|wait_group_events",
    Builtin.FENCE: "(?:read_|write_)?mem_fence|atomic_work_item_fence",
    Builtin.ATOMIC: r"atom(?:ic)?_\w+",
    Builtin.PRINT: "printf",
    Builtin.ASSERTION: "|".join(ASSERTIONS),
}
_FUNCTION = re.compile("|".join(f"(?P<{kind.name}>{names})" for kind, names in _FUNCTIONS.items()))


def builtin(name: str) -> Builtin | None:
    if re.sub("^(?:native|half|fast)_", "", name) in _ARITHMETIC.split():
        return Builtin.PURE
    found = _FUNCTION.fullmatch(name)
    return Builtin[found.lastgroup] if found and found.lastgroup else None


def is_type(name: str) -> bool:
    return bool(_TYPE.fullmatch(name))


def is_constant(name: str) -> bool:
    return bool(_CONSTANT.fullmatch(name))


def is_harmless_attribute(name: str) -> bool:
    return name in _HARMLESS_ATTRIBUTES.split()


def may_be_predefined(name: str) -> bool:
    """Whether some driver may have a macro of this name."""
    if _INCLUDE_GUARD.fullmatch(name):
        return False
    return is_constant(name) or bool(_DRIVER_MACRO.fullmatch(name))
