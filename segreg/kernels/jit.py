"""The decorators that all kernels are compiled with."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels never see NaN. Infinities keep their meaning and sums keep their order. Callers
# allocate every array, so kernels need no reference counts (_nrt), which is faster to
# compile and to run.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"nnan", "nsz", "contract"},
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls: serial, free of the GIL, and cached on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba has nowhere to write: a read-only install and home
        return cast(Function, numba.njit(**_OPTIONS)(function))


def step(function: Function) -> Function:
    """Compile a function that only kernels call.

    numba notices edits file by file, by content: after editing a step that another module
    imports, delete the ``.nbi`` files in ``kernels/__pycache__``.
    """
    options = {"no_cpython_wrapper": True, "forceinline": True, **_OPTIONS}
    return cast(Function, numba.njit(**options)(function))


def routine(function: Function) -> Function:
    """Compile a long step that is called from several places, and keep one copy of it."""
    return cast(Function, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def passage(function: Function) -> Function:
    """Paste a long step into its one caller before compiling, which optimises it only once."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))
