"""What an instructor writes in an assignment's `cases.py`."""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.random import Generator

    from pytest_cudagrader.grader.course.observation import Observation

    CustomCheck = Callable[[Observation], str | tuple[float, str | None] | None]

Shape = int | tuple[int, ...]


def _defining_line() -> str:
    """The file and line that is constructing a `Case` or a `Task`, skipping the generated `__init__`."""
    frame = sys._getframe(2)
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"


@dataclass(frozen=True)
class Case:
    """One call of the student's function.

    `inputs` draws the arguments, a tuple of NumPy arrays and numbers, from a seeded generator.
    Their shapes must not depend on the seed. `launch` is the grid and the block for a bare kernel.
    The cases share the points for correctness by their `weight`.

    Efficiency is measured on the cases marked `efficiency`. Give those aligned sizes that keep
    every SM busy, and index patterns that do not depend on the seed.

    A case that is `only` for the "gpu" is timed there, and earns no marks. An efficiency case that
    is `only` for the "simulator" takes the place of the larger ones on that back end.

        Case("ragged", lambda rng: (rng.integers(0, 9, 1001),))
    """

    name: str
    inputs: "Callable[[Generator], tuple[Any, ...]]"
    _: KW_ONLY
    launch: tuple[Shape, Shape] | None = None
    efficiency: bool = False
    only: Literal["gpu", "simulator"] | None = None
    weight: float = 1
    defined_at: str = field(default_factory=_defining_line, repr=False, compare=False)


def is_for_simulator(case: Case) -> bool:
    """Whether the case is a small one for the simulator, marked against the `simulator` budgets."""
    return case.only == "simulator"


@dataclass(frozen=True)
class Task:
    """One function that the student writes. `oracle` takes a case's inputs and returns the answer.

    A "host" `entry` is given NumPy arrays, and returns the answer. A "launcher" is given device
    arrays, and launches kernels. A "kernel" is launched as each case says. These two also get a
    last argument to write the answer in, unless the task `updates` the input at that position. An
    answer may be a tuple: then there is an argument, or a position, for each part.

    `compare(result, expected, *inputs)` replaces the usual comparison. It returns a complaint, or
    None if it has none.

    `host_work` is the arithmetic that the host may do: "none"; "finish", such as a last sum;
    "prepare", which also lets it compute what it uploads, short of the answer; or "any".

    `checks` are the instructor's own. Each looks at an efficiency case, and returns None, a
    complaint, or `(fraction, complaint)` for partial credit.
    """

    oracle: Callable[..., Any]
    cases: Sequence[Case]
    _: KW_ONLY
    entry: Literal["host", "launcher", "kernel"] = "host"
    updates: int | tuple[int, ...] | None = None
    compare: Callable[..., str | None] | None = None
    host_work: Literal["none", "finish", "prepare", "any"] = "none"
    host_arithmetic: bool = False
    checks: "Mapping[str, CustomCheck]" = field(default_factory=dict)
    defined_at: str = field(default_factory=_defining_line, repr=False, compare=False)

    @property
    def host_may_finish(self) -> bool:
        return self.host_work != "none" or self.host_arithmetic
