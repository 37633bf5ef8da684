"""Adds line tables to numba's builds, so that findings and counts can name source lines.

The student did not ask for them, so a build that fails with them is tried again without. Files
named below are those of numba-cuda 0.30, under `numba/cuda`.
"""

import contextlib
import re
import warnings
from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, debuginfo, dispatcher, lowering
from numba.cuda.core.errors import TypingError

from pytest_cudagrader.submission.numba_common.compile_errors import compiling, was_compiling
from pytest_cudagrader.submission.python.patches import wraps

# In LLVM IR: the list of compile units, a variable's description, and an instruction's or a
# function's source location.
DEBUG_INFO = re.compile(r'(?m)^!llvm\.dbg\.cu = .*|^ *call void @"llvm\.dbg\..*|,? !dbg !\d+')
# Errors that are not worth a retry. Types are inferred before any line table is written, and after
# the other two numba is in no state to try again.
NOT_FROM_LINE_TABLES = TypingError, RecursionError, MemoryError


def without_line_tables(sources: list[str]) -> list[str]:
    return [DEBUG_INFO.sub("", source) for source in sources]


def _gives_only_lines(builder: Any) -> bool:
    return bool(builder.emission_kind == "DebugDirectivesOnly")


def force_line_info() -> None:
    """Make numba put source lines in all PTX, so that findings can name them."""
    # Generated code, such as that of `vectorize`, has no source, which lowering.py warns about.
    warnings.filterwarnings("ignore", "(?s).*Could not find source for function")

    @wraps(dispatcher, "compile_cuda")
    @compiling()
    def with_lines(original: Any, *arguments: Any, **options: Any) -> Any:
        """Turn on `lineinfo` where dispatcher.py calls `compile_cuda`, unless `debug` is on."""
        if options.get("lineinfo") or options.get("debug"):
            return original(*arguments, **options)
        try:
            return original(*arguments, **options | {"lineinfo": True})
        except Exception as error:
            # A device function that this one calls has had its own second try.
            if isinstance(error, NOT_FROM_LINE_TABLES) or was_compiling(error):
                raise
        return original(*arguments, **options)

    def leave_out_variables(original: Any, builder: Any, *rest: Any, **options: Any) -> None:
        """Omit variables from line-only debug information, as nvcc does.

        `CUDADIBuilder` (debuginfo.py) describes them even then. With these descriptions, NVVM's
        back end can delete a basic block and keep a branch to it. It then fails with "Symbol name
        with unsupported characters", since the block's label has become `$L__BB0_-1`.
        """
        if not _gives_only_lines(builder):
            original(builder, *rest, **options)

    for method in ("mark_variable", "update_variable"):
        wraps(debuginfo.CUDADIBuilder, method)(leave_out_variables)

    @wraps(lowering, "get_func_def_lineno")
    def if_found(original: Any, function: Any) -> Any:
        """Omit the line of a `def` when misc/firstlinefinder.py cannot parse its source.

        It fails on a body that is only a docstring, and on a lambda within a longer statement.
        """
        with contextlib.suppress(IndexError, SyntaxError):
            return original(function)
        return None

    @wraps(debuginfo.CUDADIBuilder, "_di_subroutine_type")
    def untyped(original: Any, builder: Any, line: int, function: Any, arguments: Any) -> Any:
        """Leave argument types out of debug information that only gives lines.

        `CUDADIBuilder._di_subroutine_type` (debuginfo.py) cannot describe every type that numba can
        compile.
        """
        return original(builder, line, function, {} if _gives_only_lines(builder) else arguments)

    @wraps(debuginfo.DIBuilder, "_set_module_flags")
    def linkable(original: Any, builder: Any) -> None:
        """Give the "Debug Info Version" flag merge behaviour 1, as NVRTC does.

        `DIBuilder._set_module_flags` (debuginfo.py) gives it 2, and modules that disagree on the
        behaviour do not link.
        """
        module, behaviour = builder.module, ir.IntType(32)
        flags = cgutils.get_or_insert_named_metadata(module, "llvm.module.flags")
        original(builder)
        for k, flag in enumerate(flags.operands):
            if getattr(flag.operands[1], "string", "") == "Debug Info Version":
                flags.operands[k] = module.add_metadata([behaviour(1), *flag.operands[1:]])
        flags.operands[:] = dict.fromkeys(flags.operands)
