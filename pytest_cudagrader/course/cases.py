"""What an instructor writes in an assignment's `cases.py`."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from numpy.random import Generator


@dataclass(frozen=True)
class Case:
    """One call of the student's function.

    `inputs` draws the arguments, a tuple of NumPy arrays and numbers, from a seeded generator.
    Efficiency is measured on the cases marked `efficiency`. Give those aligned sizes that keep
    every SM busy, and index patterns that do not depend on the seed.

        Case("ragged", lambda rng: (rng.integers(0, 9, 1001),))
    """

    name: str
    inputs: "Callable[[Generator], tuple[Any, ...]]"
    _: KW_ONLY
    efficiency: bool = False
