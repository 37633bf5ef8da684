"""The rules that decide whether the device did a case's work. docs/marks.md has the same table.

The first rule of `RULES` that holds decides, and the strongest come first. All rules ignore bytes
that no download depends on, and anything that is the same for all inputs.
"""

from collections.abc import Callable
from dataclasses import dataclass

from pytest_cudagrader.grader.audit import answers
from pytest_cudagrader.grader.audit.answers import Origin
from pytest_cudagrader.grader.audit.evidence import FOLDABLE, CaseEvidence, Comparison
from pytest_cudagrader.grader.audit.foreign_values import could_be_the_answer, foreign_uploads
from pytest_cudagrader.grader.audit.probes import ProbeFailed
from pytest_cudagrader.grader.audit.uploads import Suspect
from pytest_cudagrader.grader.audit.values import SIGNIFICANT_BYTES, SIGNIFICANT_VALUES
from pytest_cudagrader.grader.checks.provenance import Provenance, Suspicion

Test = Callable[[CaseEvidence], bool]


def compared(test: Callable[[Comparison], bool]) -> Test:
    """Adapt a test of a `Comparison`, so that it is false for a case that has none."""
    return lambda evidence: evidence.comparison is not None and test(evidence.comparison)


def launcher_bypassed(case: CaseEvidence) -> bool:
    """A launcher's first uploads are not its inputs, or its last downloads are not its outputs."""
    return case.task.entry != "host" and answers.bypassed_the_device(case.marked)


@compared
def answer_not_downloaded(runs: Comparison) -> bool:
    """Some of the answer matches no download and no input, and the host may not finish the answer."""
    return runs.origin == Origin.HOST and not runs.task.host_may_finish


@compared
def upload_survives_swap(runs: Comparison) -> bool:
    """Some uploaded bytes are unexplained, and in the swap the device answers the host's inputs."""
    return bool(runs.uploads.suspects) and runs.swap_gives_first


@compared
def answer_survives_swap(runs: Comparison) -> bool:
    """Likewise, where the code or launches differ but the inputs are too large to be compiled in."""
    size = sum(array.size for array in runs.first.problem.arrays)
    return runs.is_steered and size > FOLDABLE and runs.swap_gives_first


@compared
def computed_upload(runs: Comparison) -> bool:
    """The answer needs bytes that the host computed, from the inputs or from a sizeable download."""

    def follows_much(suspect: Suspect) -> bool:
        is_allowed = runs.task.host_may_finish
        return suspect.downloaded > SIGNIFICANT_BYTES and suspect.is_examined and not is_allowed

    def only_steers(suspect: Suspect) -> bool:
        """A few numbers, such as a count, may control the work unless they are the answer."""
        data = suspect.aligned.exchange.data
        return suspect.is_small and not answers.holds_result(runs.first, data)

    sources = runs.sources
    chosen = [s for s in sources.downloads if follows_much(s) and not only_steers(s)]
    # If the program failed during the swap, it never sent the uploads that depend on a download.
    paired = (s for s in sources.neither if s.aligned.partners)
    mixed = [s for s in paired if not (s.downloaded and runs.swap.failure)]
    if runs.uploads.suspects and not runs.swap_gives_second:
        chosen += [s for s in sources.inputs if s.mask is not None]
        chosen += [s for s in mixed if s.is_examined]
    else:
        chosen += filter(follows_much, mixed)
    return runs.needs_recurring(chosen)


@compared
def answer_ignores_downloads(runs: Comparison) -> bool:
    """The answer is not a plain copy of downloads, and stays right when those are overwritten."""
    if runs.origin == Origin.DEVICE or (runs.answers_differ and runs.swap_returns_second):
        return False
    return runs.ignores_downloads


def downloads_ignored(case: CaseEvidence) -> bool:
    """The answer has values that no download has, and stays right when those are overwritten."""
    runs = case.comparison
    is_certain = runs is not None and runs.answers_differ and runs.origin == Origin.HOST
    return bool(runs and is_certain and not runs.echoes and answer_ignores_downloads(case))


def answer_uploaded(case: CaseEvidence) -> bool:
    """The answer is uploaded before it is downloaded, that upload is needed, and it varies by input."""
    return case.answers_differ and case.needs_uploaded_answer


def fixed_answer_uploaded(case: CaseEvidence) -> bool:
    """Likewise, where other inputs have the same answer, or no other inputs could be tried."""
    return case.needs_uploaded_answer


def downloads_unneeded(case: CaseEvidence) -> bool:
    """The answer stays right without the downloads, but the case may be one that needs none."""
    if answer_ignores_downloads(case):
        return True
    is_settled = case.comparison and case.task.host_may_finish
    return not is_settled and answers.never_downloaded(case.marked) and case.ignores_downloads


@compared
def too_few_values(runs: Comparison) -> bool:
    """The data takes so few values that it could match the inputs or the downloads by chance."""
    is_ambiguous = runs.origin == Origin.AMBIGUOUS and not runs.task.host_may_finish
    return is_ambiguous or runs.uploads.ambiguous or runs.may_need(runs.uploads.guessed)


@compared
def unexplained_upload(runs: Comparison) -> bool:
    """The swap breaks the answer, which needs uploads that are random or were too large to log."""
    suspects = [*runs.sources.inputs, *runs.sources.neither]
    return bool(suspects) and not runs.swap_gives_second and runs.may_need(suspects)


@compared
def host_steers_device(runs: Comparison) -> bool:
    """Grids, sizes, offsets or code vary with the host's inputs, and the answer depends on that."""
    if not runs.is_steered or runs.differs_only_in_order or runs.folds_an_input:
        return False
    return not runs.swap_gives_second


@compared
def relayed_values(runs: Comparison) -> bool:
    """The host downloads enough to do the work itself, and then sends enough to hold the answer."""
    if runs.task.host_may_finish:
        return False
    is_a_number = runs.answer_size < SIGNIFICANT_VALUES
    late = [
        s
        for s in runs.uploads.suspects
        if runs.could_hold_inputs(s.fetched) or (is_a_number and s.downloaded > SIGNIFICANT_BYTES)
    ]
    # Probe these separately, or a needed count would make an unused array look needed too.
    for group in [s for s in late if s.is_small], [s for s in late if not s.is_small]:
        if runs.could_carry_answer(sum(s.size for s in group)) and runs.may_need(group):
            return True
    if not (runs.is_steered and runs.could_hold_inputs(runs.uploads.fetched)):
        return False
    compiled_in = 0 if runs.folds_an_input else runs.new_immediates.nbytes
    return runs.could_carry_answer(runs.new_host_choices + compiled_in)


@compared
def host_picks_answer(runs: Comparison) -> bool:
    """The answer's values were downloaded or given, but the host chose or ordered them."""
    if runs.origin != Origin.UNCLEAR or runs.task.host_may_finish:
        return False
    if not (runs.is_steered and answers.is_one_integer(runs.first) and runs.swap_returns_second):
        return True
    # The answer may be the number of iterations of a host loop that the device told when to stop.
    could_compute = runs.could_hold_inputs(runs.uploads.fetched)
    return could_compute and not answers.counts_launches(runs.first, runs.second)


@compared
def finish_uses_inputs(runs: Comparison) -> bool:
    """The host may finish the answer from its downloads, but the answer depends on its own inputs."""
    if runs.origin == Origin.DEVICE or not runs.task.host_may_finish or not runs.answers_differ:
        return False
    # A program that checks the device's answer against its own gives up during the swap.
    has_checked = runs.swap.result is None and runs.swap_gives_second
    is_reliable = runs.uploads.complete and not runs.folds_an_input
    return is_reliable and not runs.swap_returns_second and not has_checked


def foreign_upload(case: CaseEvidence) -> bool:
    """No runs can be compared, and the answer needs an upload of many values that no input has."""
    given = sum(array.nbytes for array in case.marked.problem.arrays)
    if case.comparison or case.task.host_work == "prepare" or given < SIGNIFICANT_BYTES:
        return False
    found = dict(foreign_uploads(case.marked))
    return could_be_the_answer(case.marked, sum(found.values())) and case.needs(list(found))


@dataclass(frozen=True)
class Rule:
    """If `test` holds, the case gets this `suspicion`. `evidence` continues "<function name> ..."."""

    suspicion: Suspicion
    name: str
    test: Test
    evidence: str


PROVEN, SUSPECTED, DOUBTFUL = Suspicion.PROVEN, Suspicion.SUSPECTED, Suspicion.DOUBTFUL
THROUGH_THE_HOST = "moves the data through the host, where only kernels should touch it"
RETURNED = "returns values that the host computed, not ones copied from the device"
COMPUTED = "sends the device values that the host computed from the inputs"
COMPILED_IN = "has the answer before the device does: other data on the device leaves it the same"
SENT = "has the answer before the device does, and sends it there"
UNEXPLAINED = "needs values that it sends the device, and that could not be traced to the inputs"
STEERED = "looks at the inputs on the host, to choose its launches, its copies or its kernels' code"
RELAYED = "copies much data to the host, and sends back values that it has worked out there"
PICKED = "picks or joins its answer on the host"
FINISHED = "finishes its answer from the inputs, and not only from what it downloads"
FOREIGN = "needs an upload that is as large as the answer, of values that are in no input"
FEW_VALUES = "exchanges data with so few distinct values that it could not be traced"
TOO_FEW_VALUES = "too-few-values"

RULES = (
    Rule(PROVEN, "launcher-bypassed", launcher_bypassed, THROUGH_THE_HOST),
    Rule(PROVEN, "answer-not-downloaded", answer_not_downloaded, RETURNED),
    Rule(PROVEN, "upload-survives-swap", upload_survives_swap, COMPUTED),
    Rule(PROVEN, "answer-survives-swap", answer_survives_swap, COMPILED_IN),
    Rule(PROVEN, "computed-upload", computed_upload, COMPUTED),
    Rule(PROVEN, "downloads-ignored", downloads_ignored, RETURNED),
    Rule(PROVEN, "answer-uploaded", answer_uploaded, SENT),
    Rule(SUSPECTED, "fixed-answer-uploaded", fixed_answer_uploaded, SENT),
    Rule(SUSPECTED, "downloads-unneeded", downloads_unneeded, RETURNED),
    # This is the first DOUBTFUL rule, because it triggers further runs that may prove host work.
    Rule(DOUBTFUL, TOO_FEW_VALUES, too_few_values, FEW_VALUES),
    Rule(DOUBTFUL, "unexplained-upload", unexplained_upload, UNEXPLAINED),
    Rule(DOUBTFUL, "host-steers-device", host_steers_device, STEERED),
    Rule(DOUBTFUL, "relayed-values", relayed_values, RELAYED),
    Rule(DOUBTFUL, "host-picks-answer", host_picks_answer, PICKED),
    Rule(DOUBTFUL, "finish-uses-inputs", finish_uses_inputs, FINISHED),
    Rule(DOUBTFUL, "foreign-upload", foreign_upload, FOREIGN),
)
PROBE_FAILED = Provenance(DOUBTFUL, "probe-failed", "could not be run on altered data")


def decide(case: CaseEvidence) -> Provenance:
    """The provenance of a case's answer, by the first rule that holds."""
    try:
        rule = next((rule for rule in RULES if rule.test(case)), None)
        if not rule:
            return Provenance(Suspicion.CLEARED if case.is_conclusive else Suspicion.UNTESTED)
    except ProbeFailed:
        return PROBE_FAILED
    # A launcher's arrays are on the device already, so its host has no reason to upload any.
    is_relay = rule.evidence == COMPUTED and case.task.entry != "host"
    return Provenance(rule.suspicion, rule.name, THROUGH_THE_HOST if is_relay else rule.evidence)
