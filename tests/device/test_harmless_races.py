"""A race is only a note if it cannot change the output. Each harmless one has twins that can."""

import pytest

from tests.support.programs import assert_clean, words_of

# A search of a random graph in several blocks, checked against the host's.
SEARCH = """
rng = np.random.default_rng(1)
edges = rng.integers(0, 200, (200, 3), np.int32)
@cuda.jit
def k(edges, depth, level, more, other):
    v = cuda.grid(1)
    if v < depth.size and depth[v] == level - 1:
        for j in range(3):
            w = edges[v, j]
            if depth[w] == -1:
                depth[w] = level
                more[0] = 1
                {extra}
wanted = np.full(200, -1, np.int32)
wanted[0] = 0
depth, other = cuda.to_device(wanted), zeros(200)
for level in range(1, 99):
    more, reached = zeros(1), edges[wanted == level - 1].ravel()
    k[4, 64](cuda.to_device(edges), depth, level, more, other)
    wanted[reached[wanted[reached] == -1]] = level
    if not more[0]:
        break
assert level > 5 and (depth.copy_to_host() == wanted).all()
"""
IN_ONE_BLOCK = """
@cuda.jit
def k(out):
    depth, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    depth[t] = -min(t, 1)
    for level in range(1, 8):
        cuda.syncthreads()
        if depth[t] == -1 and depth[t // 2] {reached}:
            depth[t] = level
    cuda.syncthreads()
    out[cuda.grid(1)] = depth[t]
out = empty(128)
k[2, 64](out)
"""
EARLY_EXIT = """
@cuda.jit
def k(a, found):
    if found[0] == 0 and a[cuda.grid(1)] % 50 == 7:
        found[0] = {value}
found = zeros(1)
k[4, 32](ramp(128), found)
assert found[0]
"""
# No comparison comes out differently, but each slot gets a new value in each round.
NO_SECOND_BARRIER = """
@cuda.jit
def k(a, out):
    tile, t = cuda.shared.array(64, int32), cuda.threadIdx.x
    for start in range(0, a.size, 64):
        tile[t] = a[start + t]
        cuda.syncthreads()
        if tile[63 - t] >= 0:
            out[t] += 1
k[1, 64](ramp(256), zeros(64))
"""
NO_FIRST_BARRIER = """
@cuda.jit
def k(a, out):
    limit = cuda.shared.array(1, int32)
    if cuda.threadIdx.x == 0:
        limit[0] = a[5]
    cuda.syncwarp()
    if limit[0] < 100:
        out[cuda.threadIdx.x] = 1
k[1, 64](ramp(64), zeros(64))
"""
IN_PLACE = """
@cuda.jit
def k(a):
    i = cuda.grid(1)
    {statement}
a = cuda.to_device(np.array({values}, np.int32))
k[1, 64](a)
"""
HARMLESS = {
    "search": SEARCH.format(extra=""),
    "search in shared memory": IN_ONE_BLOCK.format(reached="== level - 1")
    + "assert out.copy_to_host()[:64].tolist() == [t.bit_length() for t in range(64)]",
    "flag that ends a search": EARLY_EXIT.format(value="1"),
}
HARMFUL = {
    "search that counts its visits": SEARCH.format(extra="cuda.atomic.add(other, 0, 1)"),
    "search that keeps a parent": SEARCH.format(extra="other[w] = v"),
    "search that runs ahead": IN_ONE_BLOCK.format(reached="!= -1"),
    "flag with the finder's number": EARLY_EXIT.format(value="cuda.grid(1)"),
    "no second barrier": NO_SECOND_BARRIER,
    "no first barrier": NO_FIRST_BARRIER,
    "shift of equal values": IN_PLACE.format(statement="a[i] = a[i + 1]", values="[7] * 65"),
    "spreading mark": IN_PLACE.format(statement="if a[i + 1]: a[i] = 1", values="[0] * 64 + [1]"),
    "copy on the line of a harmless test": IN_PLACE.format(
        statement="if a[i + 1] > 0: a[i] = a[i + 2]", values="[7] * 66"
    ),
}


@pytest.mark.parametrize("name", HARMLESS)
def test_a_race_that_cannot_change_the_output_is_a_note(programs, name):
    result = programs.run(HARMLESS[name])
    assert_clean(result)
    assert {note.symptom for note in result.trace.notes} == {"harmless-race"}
    assert "timing" not in words_of(result.trace.notes[0])


@pytest.mark.parametrize("name", HARMFUL)
def test_a_race_that_can_is_a_finding_and_the_launch_keeps_its_own_result(programs, name):
    result = programs.run(HARMFUL[name])
    assert {finding.kind for finding in result.trace.findings} == {"race"}
    assert not result.errors and not result.outcome.failed
