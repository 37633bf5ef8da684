"""Tests whether the device did one case's work, by tampering with its data in further runs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pytest_cudagrader.grader.auditing import answers
from pytest_cudagrader.grader.auditing.answers import Hallmarks, Origin
from pytest_cudagrader.grader.auditing.pairing import Inputs, downloads, is_steered, outline
from pytest_cudagrader.grader.auditing.uploads import Suspect, Uploads, patch
from pytest_cudagrader.grader.auditing.values import TELLING_BYTES
from pytest_cudagrader.grader.checks.comparing import has_right_values
from pytest_cudagrader.grader.checks.provenance import Provenance, Standing
from pytest_cudagrader.grader.course.exercise import Problem
from pytest_cudagrader.grader.supervisor.runner import Runner
from pytest_cudagrader.grader.supervisor.runs import Run
from pytest_cudagrader.records.exchanges import SPOILT, digest
from pytest_cudagrader.records.pipes.tampering import Patch, Tampering

MOST_PROBES = 2
# The compiler can fold an input of up to this many elements into the code, where no swap reaches.
FOLDABLE = 512

COMPUTED = "sends the device values that the host computed from the inputs"
THROUGH_THE_HOST = "moves the data through the host, where only kernels should touch it"
COMPILED_IN = "has the answer before the device does: other data on the device leaves it the same"
SENT = "has the answer before the device does, and sends it there"
RETURNED = "returns values that the host computed, not ones copied from the device"

UNTESTED, CLEARED = Provenance(), Provenance(Standing.CLEARED)
UNLIKE = Provenance(Standing.DOUBTFUL, "treats inputs of one size differently")
UNTRACED = Provenance(Standing.DOUBTFUL, "sends the device values that could not be traced")
REWORKED = Provenance(Standing.DOUBTFUL, "picks or joins its answer on the host")
UNRECORDED = Provenance(Standing.DOUBTFUL, "moves more data than can be recorded")
UNPROBED = Provenance(Standing.DOUBTFUL, "could not be tested on altered data")


class Undecidable(Exception):
    """A probe was needed, and could not be made."""


class Prober:
    """Makes a few runs in which the device tampers with the data."""

    def __init__(self, runner: Runner) -> None:
        self._runner, self._left = runner, MOST_PROBES

    def run(self, like: Run, tampering: Tampering, problem: Problem | None = None) -> Run:
        if not self._left:
            raise Undecidable
        self._left -= 1
        launches = 10 * len(like.trace.launches) + 100
        run = self._runner.probe(problem or like.problem, tampering, launches)
        if like.trace.launches and not run.trace.launches:  # It has remembered these inputs.
            self._runner.restart()
            run = self._runner.probe(problem or like.problem, tampering, launches)
        if run.failure:
            self._runner.restart()
        if run.error:
            raise Undecidable
        return run

    def damage(self, like: Run, tampering: Tampering) -> Run:
        """A probe that makes nonsense of the data, which must not linger in the program's state."""
        is_harmed = True
        try:
            run = self.run(like, tampering)
            is_harmed = tampering.garble or not _came_to_nothing(run, like)
            return run
        finally:
            if is_harmed:
                self._runner.restart()

    def spoil(self, like: Run, patches: Sequence[Patch]) -> Run | None:
        """The run with some bytes spoilt, or None if they did not recur, and so were noise."""
        run = self.damage(like, Tampering(patches=tuple(patches)))
        return run if _fired(run) else None

    def ignores_downloads(self, like: Run, spared: Sequence[bytes] = ()) -> bool:
        """Whether the answer stays right when the downloads are garbled."""
        tampering = Tampering(garble=True, spared=frozenset(map(digest, spared)))
        return has_right_values(like.problem, self.damage(like, tampering).result)


def _fired(run: Run) -> set[int]:
    return {e.patch for e in run.trace.exchanges if e.patch is not None}


def _is_partly_recorded(run: Run) -> bool:
    return any(not exchange.has_data for exchange in run.trace.exchanges)


def _came_to_nothing(spoilt: Run, like: Run) -> bool:
    """Whether spoiling missed, or changed nothing that came back, as with an `np.empty` output."""
    is_same = downloads(spoilt) == downloads(like) and not spoilt.trace.findings
    return (is_same or not _fired(spoilt)) and not _is_partly_recorded(spoilt)


def _answers_differ(one: Run, other: Run) -> bool:
    pairs = (one, other), (other, one)
    return not any(has_right_values(asked.problem, given.result) for asked, given in pairs)


class Comparison:
    """The evidence of runs that had the same scalars and different arrays.

    In the swap, the host is given the `first` run's inputs, and the device the `second`'s.
    """

    def __init__(self, prober: Prober, runs: Sequence[Run]) -> None:
        self._prober, self._runs = prober, runs
        self._first, self._second = runs[:2]
        self._task = self._first.problem.exercise.task
        self._uploads = Uploads(runs, may_rearrange=self._task.entry == "host")
        self._computed = COMPUTED if self._task.entry == "host" else THROUGH_THE_HOST
        self.answers_differ = _answers_differ(self._first, self._second)

    @cached_property
    def _swap(self) -> Run:
        patches = *self._uploads.swaps, *self._uploads.echoes
        problem = replace(self._first.problem, expected=self._second.problem.expected)
        longer = max(self._first, self._second, key=lambda run: len(run.trace.launches))
        return self._prober.run(longer, Tampering(patches=patches), problem)

    @cached_property
    def _hallmarks(self) -> Hallmarks:
        return Hallmarks(self._first, self._second)

    @cached_property
    def _swap_gives_second(self) -> bool:
        same_downloads = set(downloads(self._second)) <= set(downloads(self._swap))
        return same_downloads or has_right_values(self._second.problem, self._swap.result)

    def _swap_gives_first(self) -> bool:
        """Whether the device itself gave back the answer to inputs that it never had."""
        uploads = self._uploads
        return (
            self.answers_differ
            and uploads.complete
            and has_right_values(self._first.problem, self._swap.result)
            and {swap.old for swap in uploads.swaps}
            <= {uploads.swaps[k].old for k in _fired(self._swap) if k < len(uploads.swaps)}
            and (self._hallmarks.share_in(self._swap) or 0) > 0.9
        )

    def _sort_suspects(self) -> tuple[list[Suspect], bool]:
        """The suspects that are worth spoiling, and whether others remain in doubt."""
        sent = defaultdict(list)
        for exchange in self._swap.trace.exchanges:
            sent[exchange.way].append(exchange.data)
        chosen, doubt = [], False
        for suspect in self._uploads.suspects:
            column, much = suspect.column, suspect.downloaded > TELLING_BYTES
            if suspect.recurs(1, sent[column.way]):
                # It follows what the device gave. A few numbers may steer the work, as a count does.
                steers = suspect.is_small and not answers.is_among(self._first, column.buffers[0])
                doubt |= much and steers
                chosen += [suspect] if much and not steers else []
            elif suspect.recurs(0, sent[column.way]):
                chosen += [] if self._swap_gives_second else [suspect]
            elif self._swap_gives_second and not (much and column.buffers[1:]):
                continue
            elif column.buffers[1:] and not (suspect.downloaded and self._swap.failure):
                chosen.append(suspect)
            else:
                doubt = True
        return chosen, doubt

    def _of_uploads(self) -> Provenance:
        first, second, uploads = self._first, self._second, self._uploads
        if not uploads.suspects and not is_steered(first, second):
            return UNTRACED if uploads.blurred else CLEARED
        if self._swap_gives_first():
            if uploads.suspects:
                return Provenance(Standing.PROVEN, self._computed)
            if sum(array.size for array in first.problem.arrays) > FOLDABLE:
                return Provenance(Standing.PROVEN, COMPILED_IN)
        chosen, doubt = self._sort_suspects()
        if chosen and (spoilt := self._prober.spoil(first, [s.spoiling for s in chosen])):
            share = self._hallmarks.share_in(spoilt)
            lost = share is not None and share < 0.5
            if lost or not has_right_values(first.problem, spoilt.result):
                return Provenance(Standing.PROVEN, self._computed)
        if doubt or uploads.blurred or not self._swap_gives_second:
            return UNTRACED
        return CLEARED if outline(self._swap) == outline(second) else UNLIKE

    def _of_result(self, origin: Origin) -> Provenance:
        """The standing of a result that does not simply follow the downloads."""
        first, finishes = self._first, self._task.host_may_finish
        if self.answers_differ and has_right_values(self._second.problem, self._swap.result):
            return CLEARED if finishes else REWORKED
        echoes = [data for data in downloads(first) if self._uploads.inputs.echoed(data)]
        if not self._prober.ignores_downloads(first, echoes):
            return UNTESTED if finishes else REWORKED
        certain = self.answers_differ and not echoes and origin == Origin.HOST
        return Provenance(Standing.PROVEN if certain else Standing.SUSPECTED, RETURNED)

    def conclude(self) -> Provenance:
        inputs: Inputs = self._uploads.inputs
        origin = answers.origin_of_result(self._runs, inputs)
        if origin == Origin.HOST and not self._task.host_may_finish:
            return Provenance(Standing.PROVEN, RETURNED)
        found = [self._of_uploads()]
        if origin != Origin.DEVICE and found[0].standing < Standing.PROVEN:
            found.append(self._of_result(origin))
        worst = max(found)
        telling = self.answers_differ and inputs.size >= TELLING_BYTES and UNTESTED not in found
        return UNTESTED if worst == CLEARED and not telling else worst


def _of_one_run(prober: Prober, run: Run, compared: Comparison | None) -> Provenance:
    """The evidence of one run by itself: its answer went into the device, or never came out."""
    certain = Standing.PROVEN if compared and compared.answers_differ else Standing.SUSPECTED
    if carriers := answers.sent_before_it_came(run):
        patches = [patch(e.way, e.data, bytes([SPOILT]) * len(e.data)) for e in carriers]
        spoilt = prober.spoil(run, patches)
        if spoilt and (
            not has_right_values(run.problem, spoilt.result) or answers.never_came_back(spoilt)
        ):
            return Provenance(certain, SENT)
    finishes = run.problem.exercise.task.host_may_finish
    unseen = not (compared and finishes) and answers.never_came_back(run)
    if unseen and prober.ignores_downloads(run):
        return Provenance(Standing.SUSPECTED, RETURNED)
    return CLEARED if not compared and answers.telling_marks(run).size else UNTESTED


def inquire(runner: Runner, marked: Run, alike: Sequence[Run]) -> Provenance:
    """Whether the device did the work of the `marked` run.

    `alike` has two or three right runs with the same scalars and different arrays, or none.
    """
    if any(map(_is_partly_recorded, (marked, *alike))):
        return UNRECORDED
    if marked.problem.exercise.task.entry != "host" and answers.bypassed_the_device(marked):
        return Provenance(Standing.PROVEN, THROUGH_THE_HOST)
    prober = Prober(runner)
    may_prepare = marked.problem.exercise.task.host_work == "prepare"
    compared = Comparison(prober, alike) if alike and not may_prepare else None
    found = UNTESTED
    try:
        found = compared.conclude() if compared else found
        if found.standing < Standing.PROVEN:
            found = max(found, _of_one_run(prober, marked, compared))
    except Undecidable:
        return max(found, UNPROBED)
    return found
