"""The functions that OpenCL C provides, by what they let a kernel do.

This is an allow-list: a kernel that calls any other runs as it was written.
"""

import functools
import re
from enum import Enum, auto


class Builtin(Enum):
    EXACT = auto()
    """The specification fixes every bit of its result. It may store through a pointer."""
    APPROXIMATE = auto()
    """Its last bits are up to the compiler. It may store through a pointer."""
    READ = auto()
    WRITE = auto()
    GLOBAL_ID = auto()
    RANGE = auto()
    GROUP = auto()
    COLLECTIVE = auto()
    """Every item of a work-group, or of a sub-group, must reach it."""
    ATOMIC = auto()
    FENCE = auto()
    PRINT = auto()


PURE = (Builtin.EXACT, Builtin.APPROXIMATE)

_EXACT = """
    abs abs_diff add_sat all any bitselect ceil clamp clz copysign ctz fabs floor fma fmax fmin fmod
    frexp hadd ilogb isequal isfinite isgreater isgreaterequal isinf isless islessequal
    islessgreater isnan isnormal isnotequal isordered isunordered ldexp logb mad24 mad_hi mad_sat
    max maxmag min minmag modf mul24 mul_hi nan nextafter popcount remainder remquo rhadd rint
    rotate round select shuffle shuffle2 sign signbit step sub_sat trunc upsample get_work_dim
    __builtin_expect __builtin_assume
"""
_APPROXIMATE = """
    acos acosh acospi asin asinh asinpi atan atan2 atan2pi atanh atanpi cbrt cos cosh cospi cross
    degrees distance divide dot erf erfc exp exp10 exp2 expm1 fdim fract hypot length lgamma
    lgamma_r log log10 log1p log2 logb mad mix normalize pow pown powr radians recip rootn rsqrt sin
    sincos sinh sinpi smoothstep sqrt tan tanh tanpi tgamma
"""
_WIDTH = "(?:2|3|4|8|16)?"
_ROUNDING = "(?:_rt[enpz])?"
_NAMES = {
    Builtin.EXACT: "|".join([*_EXACT.split(), rf"convert_[a-z]+{_WIDTH}(?:_sat)?{_ROUNDING}"]),
    Builtin.APPROXIMATE: f"(?:native_|half_|fast_)?(?:{'|'.join(_APPROXIMATE.split())})",
    Builtin.READ: rf"vload(?:a?_half)?{_WIDTH}|prefetch|read_image(?:f|h|i|ui)|get_image_\w+",
    Builtin.WRITE: rf"vstore(?:a?_half)?{_WIDTH}{_ROUNDING}|write_image(?:f|h|i|ui)",
    Builtin.GLOBAL_ID: "get_global_id",
    Builtin.RANGE: "get_global_(?:size|offset)",
    Builtin.GROUP: (
        r"get_(?:local_(?:id|size|linear_id)|enqueued_local_size|group_id|num_groups"
        r"|global_linear_id|\w*sub_group\w*)"
    ),
    Builtin.COLLECTIVE: (
        r"barrier|work_group_\w+|async_work_group_\w*copy|wait_group_events"
        r"|(?:intel_)?sub_group_\w+"
    ),
    Builtin.FENCE: "(?:read_|write_)?mem_fence|atomic_work_item_fence",
    Builtin.ATOMIC: r"atom(?:ic)?_\w+",
    Builtin.PRINT: "printf",
}
_PATTERN = re.compile("|".join(f"(?P<{kind.name}>{names})" for kind, names in _NAMES.items()))


@functools.lru_cache(1024)
def kind_of(name: str) -> Builtin | None:
    found = _PATTERN.fullmatch(name)
    return Builtin[found.lastgroup] if found and found.lastgroup else None


def only_reads(name: str, position: int) -> bool:
    """Whether a built-in function leaves alone what this argument points to."""
    is_copied_from = name.startswith("async_work_group") and position == 1
    return kind_of(name) in (Builtin.READ, Builtin.PRINT) or is_copied_from
