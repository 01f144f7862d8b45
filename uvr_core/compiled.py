"""Compiles a loop with Numba when it is first called, once, for the types that its annotations give."""

from collections.abc import Callable
from functools import cache, wraps
from inspect import signature
from typing import Annotated, Any, ParamSpec, TypeVar

import numpy as np

# An array's dtype and number of axes.
Int32s = Annotated[np.ndarray, "int32", 1]
Int64s = Annotated[np.ndarray, "int64", 1]
Float32s = Annotated[np.ndarray, "float32", 1]
Float64s = Annotated[np.ndarray, "float64", 1]
Float32Rows = Annotated[np.ndarray, "float32", 2]
Places = Annotated[np.ndarray, "float64", 2]

P = ParamSpec("P")
R = TypeVar("R")


def compiled(loop: Callable[P, R]) -> Callable[P, R]:
    """Left to infer types, Numba would compile again for a read-only array, in the middle of some request."""

    @cache
    def machine_code() -> Any:
        from numba import njit, types  # slow to import

        def type_of(annotation: Any) -> Any:
            if annotation is int:
                return types.int64
            dtype, axes = annotation.__metadata__
            return types.Array(getattr(types, dtype), axes, "C", readonly=True)

        arguments = tuple(type_of(parameter.annotation) for parameter in signature(loop).parameters.values())
        try:
            return njit(arguments, error_model="numpy", cache=True)(loop)
        except (RuntimeError, OSError):  # no folder can take the cache
            return njit(arguments, error_model="numpy")(loop)

    return wraps(loop)(lambda *arguments, **named: machine_code()(*arguments, **named))
