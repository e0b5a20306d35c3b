"""A region of device memory as elements: all that a launch needs of an array."""

import math
from typing import Literal

from focl.errors import ArgumentError
from focl.runtime.memory.datatypes import DType
from focl.runtime.memory.region import Region
from focl.runtime.memory.shapes import Shape

KernelAccess = Literal["r", "w", "rw"]
UNNAMED = "(unnamed)"


class ImageRegion:
    """All that a launch needs of an image."""

    region: Region
    name: str
    access: KernelAccess
    rank: int
    texel: str
    """The ending of the functions that read and write it, as in `read_imagef`."""


class TypedRegion:
    __slots__ = ("_access", "_dtype", "_name", "_shape", "_strides", "region")

    def __init__(
        self, region: Region, shape: Shape, dtype: DType, name: str, access: KernelAccess
    ) -> None:
        self.region = region
        self._shape = shape
        self._dtype = dtype
        self._name = name
        self._access = access
        self._strides: Shape | None = None
        """None if it is contiguous and in C order, as kernels need it."""

    @property
    def shape(self) -> Shape:
        return self._shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def name(self) -> str:
        """What profiles and errors call this array and its views."""
        return self._name

    @property
    def access(self) -> KernelAccess:
        """What kernels may do with the array. The host may always read and write it."""
        return self._access

    def _live(self) -> Region:
        if self.region.allocation.block is None:
            raise ArgumentError(f"The array {self._name} was freed, and can no longer be used.")
        return self.region
