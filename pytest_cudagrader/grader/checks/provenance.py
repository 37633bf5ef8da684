"""What is known of whether the device did a case's work. `auditing/rules.py` has the rules."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum, auto


class Standing(IntEnum):
    """How strongly a case shows that the host did the work. Only proof costs marks by itself."""

    # The case is too small or too uniform to tell, and gave no cause for doubt.
    UNTESTED = auto()
    CLEARED = auto()
    # An honest program and a dishonest one could both behave like this, so an instructor decides.
    DOUBTFUL = auto()
    # The device's work made no difference, but in a degenerate case an honest program's makes none.
    SUSPECTED = auto()
    PROVEN = auto()


@dataclass(frozen=True)
class Provenance:
    """A case's standing, with the name of the `rule` that decided it, if any did.

    `evidence` is a phrase that follows the name of the student's function.
    """

    standing: Standing = Standing.UNTESTED
    rule: str = ""
    evidence: str = ""

    def __str__(self) -> str:
        return f"{self.evidence} (rule {self.rule})"


# These two rules need no probe, and are applied as each run is judged.
NO_KERNEL_OUTPUT = Provenance(
    Standing.PROVEN, "no-kernel-output", "returns an answer that no kernel wrote"
)
SAME_ANSWER = Provenance(Standing.PROVEN, "same-answer", "gives the same answer for other inputs")


def is_damning(cases: Iterable[Provenance]) -> bool:
    """Whether a task's cases show host work: by proof, or by suspicion that none of them clears."""
    standings = {case.standing for case in cases}
    unanswered = Standing.SUSPECTED in standings and Standing.CLEARED not in standings
    return Standing.PROVEN in standings or unanswered
