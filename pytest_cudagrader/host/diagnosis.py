"""Turns an exception from the student's program into one finding, at the student's own line."""

import dis
import re
import traceback
from collections.abc import Iterator
from itertools import chain

from pytest_cudagrader.errors import Unsupported
from pytest_cudagrader.host.origins import is_ours, is_students, location
from pytest_cudagrader.host.protocol import Outcome
from pytest_cudagrader.records import Finding, Location
from pytest_cudagrader.wire import as_text

LONGEST_MESSAGE = 400
COLOUR = re.compile(r"\x1b\[[0-9;]*m")
MENTION = re.compile(r'File "([^"\n]+)", line (\d+)|at ([^\n]+?\.py) \((\d+)\)')
BOILERPLATE = ("Failed in ", "During:", "File ", "Internal error at")
# Usual causes of compile errors: a pattern in numba's text, and what to say instead.
CAUSES = [
    (r"No conversion from .+ to none",
     "a kernel cannot return a value. Store the result in an array that is passed in."),
    (r"<built-in function (zeros|empty|array|arange)>|<function (ones|full|zeros_like|empty_like)|NRT",
     "a kernel cannot create NumPy arrays. Use cuda.local.array or cuda.shared.array, or pass one in."),
    (r"NameError: name '(\w+)' is not defined", "the name {0} is not defined."),
    (r"Untyped global name '(\w+)'.*<class 'function'>",
     "{0} is an ordinary Python function. Decorate it with @cuda.jit(device=True)."),
    (r"(?:get|set)item\(array\([^)]*\), (?:[^\n]*?Tuple\([^)]*)?float\d+",
     "an index is a float. Divide with // in place of /."),
    (r">>> range\([^\n]*float|range'>\) with argument\(s\) of type\(s\): \([^\n]*float|range'>\) with parameters \([^\n]*float",
     "range is given a float. Divide with // in place of /."),
    (r"cuda\.(shared|local)\.array[^\n]*(?:\s+>>> array|with argument)",
     "the shape of cuda.{0}.array must be a constant, such as a global int, and its dtype a type."),
    (r"Cannot unify (.+?) and (.+?) for '(\w+)",
     "{2} is given both {0} and {1}. A variable keeps one type in a kernel."),
    (r"No implementation of function[^\n]*\s+>>> ([^\n]+)", "numba cannot do {0} in a kernel."),
]  # fmt: skip
HINTS: dict[type[BaseException], str] = {
    EOFError: "There is no keyboard during grading: take out input(), and use the arguments.",
    MemoryError: "The program asked for more memory than it may have: check the array's shape.",
    NotImplementedError: "This part is still to be written.",
    SystemExit: 'Return the result instead, and keep test code under if __name__ == "__main__".',
}
# Modules of ours that only pass the student's own errors through.
TRANSPARENT = ("watching.py", "submission.py", "script.py", "__main__.py")


def _text(error: BaseException) -> str:
    try:
        return COLOUR.sub("", str(error))
    except Exception:
        return ""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(20):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _being_compiled(error: BaseException) -> Iterator[tuple[str, int]]:
    """Some errors name no line, but the compiler's frames know which one they were working on."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        place = getattr(frame.f_locals.get("self"), "__dict__", {}).get("loc")
        if isinstance(getattr(place, "filename", None), str):
            yield place.filename, place.line


def _compile_error(error: BaseException, called_at: Location) -> Finding:
    text = _text(error)
    mentions = ((m[1] or m[3], int(m[2] or m[4])) for m in MENTION.finditer(text))
    places = (location(file, line) for file, line in chain(mentions, _being_compiled(error)))
    where = next((place for place in places if is_students(place.file)), called_at)
    lines = (line.strip() for line in text.splitlines())
    reason = next((line for line in lines if line and not line.startswith(BOILERPLATE)), "")
    for pattern, advice in CAUSES:
        if match := re.search(pattern, text):
            reason = advice.format(*match.groups())
            break
    return Finding.at("compile-error", as_text(f"does not compile: {reason}", LONGEST_MESSAGE), where)


def _our_failure(error: BaseException) -> str:
    """Describes an exception that the adapter raised without meaning to, else is empty."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if not frames or isinstance(error, MemoryError | RecursionError | KeyboardInterrupt):
        return ""
    while len(frames) > 1 and "pydantic" in frames[-1][0].f_code.co_filename:
        frames.pop()
    frame, line = frames[-1]
    where = location(frame.f_code.co_filename, line)
    deliberate = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RAISE_VARARGS"
    if not is_ours(where.file) or where.file_name in TRANSPARENT or deliberate:
        return ""
    return f"{where}: {type(error).__name__}: {_text(error)}"


def diagnose(error: BaseException) -> Outcome:
    frames = list(traceback.walk_tb(error.__traceback__))
    places = [location(frame.f_code.co_filename, line) for frame, line in frames]
    where = next((place for place in reversed(places) if is_students(place.file)), Location())
    name, text = type(error).__name__, _text(error).strip()
    if name == "DeviceRefusal":
        return Outcome(failed=True)
    if name == "DynamicLibNotFoundError" and text.startswith('"cuda"'):
        message = "needs NVIDIA's driver itself; only numba.cuda is emulated."
        return Outcome(failed=True, error=Finding.at("unsupported", message, where))
    if unsupported := next((e for e in _chain(error) if isinstance(e, Unsupported)), None):
        message = f"needs what the grader cannot run: {unsupported}."
        return Outcome(failed=True, error=Finding.at("unsupported", message, where))
    if ours := next(filter(None, map(_our_failure, _chain(error))), ""):
        message = as_text(f"met a failure in the grader, at {ours}", LONGEST_MESSAGE)
        return Outcome(failed=True, error=Finding.at("grader-error", message, where))

    if isinstance(error, SyntaxError) and is_students(error.filename or "<"):
        message = as_text(f"is not valid Python: {error.msg}.", LONGEST_MESSAGE)
        finding = Finding.at("compile-error", message, location(error.filename or "", error.lineno))
    elif any(frame.f_code.co_name == "compile_cuda" for frame, _ in frames) or (
        type(error).__module__.endswith("core.errors") and type(error).__module__.startswith("numba")
    ):
        finding = _compile_error(error, where)
    else:
        hint = next((hint for type_, hint in HINTS.items() if isinstance(error, type_)), "")
        name = "MemoryError" if isinstance(error, MemoryError) else name
        summary = as_text(": ".join(filter(None, [name, " ".join(text.split())])), LONGEST_MESSAGE)
        opening = "raises" if where.file else "The program raises"
        finding = Finding.at("crash", f"{opening} {summary.rstrip('.')}. {hint}".strip(), where)
    return Outcome(failed=True, findings=(finding,))
