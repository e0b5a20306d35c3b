"""Showing an array's values. Of a large one, only the edges that are shown are downloaded."""

from typing import Any

import numpy as np


def values_of(array: Any, separator: str = " ") -> str:
    options = np.get_printoptions()
    edge, is_large = options["edgeitems"], array.size > options["threshold"]
    shape, strides, shown = [], [], []
    for extent, step in zip(array.shape, array._steps, strict=True):
        if is_large and extent > 2 * edge > 0:
            shape += [2, edge]
            strides += [(extent - edge) * step, step]
            shown.append([*range(edge), 0, *range(edge, 2 * edge)])  # NumPy hides the middle one.
        else:
            shape.append(extent)
            strides.append(step)
            shown.append([*range(extent)])
    values = array._viewed(tuple(shape), tuple(strides)).numpy()
    if is_large:
        values = values.reshape([max(each) + 1 for each in shown])[np.ix_(*shown)]
    threshold = 0 if is_large else None
    return np.array2string(values, separator=separator, threshold=threshold)
