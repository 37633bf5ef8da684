"""What an instructor writes in an assignment's `cases.py`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Case:
    """One call of the student's function.

    `inputs` draws the arguments, a tuple of NumPy arrays and numbers, from a seeded generator.
    Efficiency is measured on the cases marked `efficiency`. Give those aligned sizes that keep
    every SM busy, and index patterns that do not depend on the seed.

    A case that is `only` for the "gpu" is timed there, and earns no marks. An efficiency case that
    is `only` for the "simulator" takes the place of the larger ones on that back end.

        Case("ragged", lambda rng: (rng.integers(0, 9, 1001),))
    """

    name: str
    inputs: "Callable[[Generator], tuple[Any, ...]]"
    _: KW_ONLY
    efficiency: bool = False
    only: Literal["gpu", "simulator"] | None = None
