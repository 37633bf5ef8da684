"""Each error in data/refusals.txt is explained at its line, with none of the compiler's jargon."""

import re

import pytest

from tests.support.programs import DATA, PRELUDE, Programs, words_of

TOP = """\
WEIGHTS, TABLE, T, HALF, GLOBAL = [1.0, 2.0, 3.0], {"a": 1}, 16, 16 / 2, np.zeros(4)
a, m, out = np.ones(4, np.float32), np.ones((4, 3), np.float32), np.zeros(4, np.float32)
def plain(x): return x
@cuda.jit
def other(a, out): out[0] = 1
@cuda.jit
def k(a, m, out, n):
    i = cuda.grid(1)
"""
JARGON = re.compile(r"0x[0-9a-f]{6}|Literal|UniTuple|reflected|FE type|<\w+ |\.py|[Ll]owering")
LINES = (DATA / "refusals.txt").read_text().splitlines()


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """A process in which no other test has used `njit`, which changes numba's errors."""
    with Programs(tmp_path_factory.mktemp("refusals")) as runner:
        yield runner


def test_random_numbers_are_explained_after_njit_has_used_them(tmp_path):
    source = "    out[i] = np.random.rand()\nimport numba\nnumba.njit(lambda: np.random.rand())()\n"
    with Programs(tmp_path) as own:
        (finding,) = own.run(TOP + source + "k[1, 4](a, m, out, 4)").trace.findings
    assert "create_xoroshiro128p_states" in words_of(finding)


@pytest.mark.parametrize("case", [line for line in LINES if not line.startswith("#")])
def test_a_refusal_says_what_to_write(programs, case):
    code, words = case.split(" => ")
    if code.startswith("host "):
        source = f"    out[i] = a[i] * n\ndef bare(x): x[cuda.threadIdx.x] = 1\n{code[5:]}\n"
    else:
        source = "    " + code.replace(";; ", "\n    ") + "\nk[1, 4](a, m, out, 4)\n"
    result = programs.run(TOP + source)
    (finding,) = result.trace.findings
    assert words in words_of(finding)
    assert not JARGON.search(words_of(finding))
    in_kernel = range(1, source.count("\n"))
    assert finding.lines[0] - (PRELUDE + TOP).count("\n") in (
        (2, 3) if code[:5] == "host " else in_kernel
    )
