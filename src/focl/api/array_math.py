"""What an array can calculate, and which of NumPy's calls it answers."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike

from focl.api.operations import elementwise, formulas, reductions, sorting, ufuncs
from focl.api.operations.view import View
from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import device_dtype
from focl.runtime.memory.packing import describe

Axes = int | tuple[int, ...] | None
Operator = Callable[[Any, Any], Any]

_FUNCTIONS: dict[object, Callable[..., Any]] = {
    np.where: ufuncs.where,
    np.clip: ufuncs.clip,
    np.round: ufuncs.rounded,
    np.around: ufuncs.rounded,
    np.real: lambda array: array.real,
    np.imag: lambda array: array.imag,
    np.shape: lambda array: array.shape,
    np.ndim: lambda array: array.ndim,
    np.size: lambda array: array.size,
}


def _operators(function: np.ufunc) -> tuple[Operator, Operator, Operator]:
    """The plain one, the reflected one, and the one in place."""
    apply = ufuncs.apply
    return (
        lambda self, other: apply(function, (self, other)),
        lambda self, other: apply(function, (other, self)),
        lambda self, other: apply(function, (self, other), self),
    )


def _unary(function: np.ufunc) -> Callable[[Any], Any]:
    return lambda self: ufuncs.apply(function, (self,))


class ArrayMath(View):
    """Results are new arrays on the same device, with the dtypes that NumPy would give."""

    __slots__ = ()

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __pow__, __rpow__, __ipow__ = _operators(np.power)
    __and__, __rand__, __iand__ = _operators(np.bitwise_and)
    __or__, __ror__, __ior__ = _operators(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _operators(np.bitwise_xor)
    __lshift__, __rlshift__, __ilshift__ = _operators(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _operators(np.right_shift)
    __lt__, __gt__, _ = _operators(np.less)
    __le__, __ge__, _ = _operators(np.less_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    del _

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return other // self, other % self

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Self:
        wanted = device_dtype(dtype)
        if wanted == self._dtype:
            return elementwise.copied(self) if copy else self
        if self._dtype.kind == "c" and wanted.kind not in "bc":
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=2)
        elementwise.cast(self, result := self._allocate(self.device, self._shape, wanted))
        return result

    @property
    def real(self) -> Self:
        return self._complex_part(0) if self._dtype.kind == "c" else self

    @property
    def imag(self) -> Self:
        return self._complex_part(1) if self._dtype.kind == "c" else self.device.zeros_like(self)

    def _complex_part(self, place: int) -> Self:
        half, strides = np.finfo(self._dtype).dtype, tuple(2 * each for each in self._steps)
        return self._viewed(self._shape, strides, place * half.itemsize, half)

    def sum(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("sum", self, axis, keepdims, dtype)

    def mean(self, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("mean", self, axis, keepdims, dtype)

    def min(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("min", self, axis, keepdims)

    def max(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("max", self, axis, keepdims)

    def any(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("any", self, axis, keepdims)

    def all(self, axis: Axes = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("all", self, axis, keepdims)

    def argmin(self, axis: int | None = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("argmin", self, axis, keepdims)

    def argmax(self, axis: int | None = None, *, keepdims: bool = False) -> Self:
        return reductions.reduce("argmax", self, axis, keepdims)

    def dot(self, other: Self) -> Self:
        """The sum of the products with a vector, along the last axis."""
        if not isinstance(other, View):
            raise ArgumentError(
                f"dot needs a device array, got {describe(other)}. Upload it with dev.array(data)."
            )
        return reductions.dot(self, other)

    def cumsum(self, axis: int | None = None, dtype: Any = None) -> Self:
        return reductions.cumsum(self, axis, dtype)

    def sort(self, axis: int = -1, kind: str | None = None, *, stable: bool = True) -> None:
        """Sort in place, as NumPy does. Every `kind` is stable."""
        sorting.sort(self, axis)

    def argsort(
        self, axis: int | None = -1, kind: str | None = None, *, stable: bool = True
    ) -> Self:
        return sorting.argsort(self, axis)

    def __array_ufunc__(self, function: np.ufunc, method: str, *inputs: Any, **named: Any) -> Any:
        [out, *_] = named.pop("out", [None])
        if function is np.divmod and method == "__call__" and out is None and not named:
            return tuple(ufuncs.apply(each, inputs) for each in (np.floor_divide, np.remainder))
        if method != "__call__" or not formulas.is_known(function.__name__):
            self._refuse(f"np.{function.__name__}.{method}".removesuffix(".__call__"))
        if named or not isinstance(out, View | None):
            self._refuse(f"np.{function.__name__} with {next(iter(named), 'a NumPy array as out')}")
        if function in (np.equal, np.not_equal) and out is None:
            other = inputs[inputs[0] is self]
            return self == other if function is np.equal else self != other
        return ufuncs.apply(function, inputs, out)

    def __array_function__(self, function: Any, types: Any, given: Any, named: Any) -> Any:
        try:
            bound = inspect.signature(answer := _FUNCTIONS[function]).bind(*given, **named)
        except (KeyError, TypeError):
            self._refuse(f"np.{function.__name__}")
        return answer(*bound.args, **bound.kwargs)

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise ArgumentError("A focl array lives on its device. Call .numpy() to download it.")

    def _refuse(self, call: str) -> NoReturn:
        name = call.removeprefix("np.")
        method = f", or use the array's own .{name}()" * callable(getattr(type(self), name, None))
        raise ArgumentError(
            f"{call} does not run on a device. Download the array with .numpy(){method}."
        )
