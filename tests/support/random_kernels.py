"""Random structured kernels, as PTX, as numba source, and as a NumPy model of values and counts.

A thread has four int32 variables. It reads anywhere in `data` and in the shared tile, and writes
only its own slots of `out` and, between barriers, of the tile, so no kernel has a race.
"""

import itertools
import random
from collections import Counter

import numpy as np

DATA, SLOTS, TILE, VARIABLES = 1024, 3, 256, 4
OPERATORS = {"add.s32": "+", "sub.s32": "-", "mul.lo.s32": "*", "xor.b32": "^"}


def generate(seed):
    rng = random.Random(seed)

    def variable():
        return rng.randrange(VARIABLES)

    def condition():
        return variable(), rng.choice((1, 3, 7, 48, 64)), rng.choice((0, 1))

    def statements(depth, in_loop):
        kinds = ["compute"] * 3 + ["load", "load", "store", "peek"] + ["if", "loop"] * (depth < 3)
        kinds += ["break", "continue"] * in_loop + ["return"] * (rng.random() < 0.3)
        return [statement(rng.choice(kinds), depth, in_loop) for _ in range(rng.randint(1, 5))]

    def statement(kind, depth, in_loop):
        if kind == "compute":
            return (
                kind,
                variable(),
                variable(),
                rng.choice([*OPERATORS]),
                variable(),
                rng.randrange(9),
            )
        if kind in ("load", "peek"):
            return (
                kind,
                variable(),
                rng.choice((0, 0, variable())),
                rng.choice((1, 1, 2, 8, 32, 33)),
            )
        if kind == "store":
            return kind, variable(), rng.randrange(SLOTS)
        if kind == "if":
            return kind, condition(), statements(depth + 1, in_loop), statements(depth + 1, in_loop)
        if kind == "loop":
            return kind, variable(), statements(depth + 1, True)
        return kind, condition()

    body = [s for _ in range(3) for s in [*statements(0, False), ("publish", variable())]]
    body += [("store", k + 1, k) for k in range(SLOTS)]
    return body, rng.randint(1, 3), rng.choice((32, 48, 64, 100, 256))


class Model:
    """Runs all threads in step under masks, as a warp does."""

    def __init__(self, body, blocks, threads, data):
        self.thread = np.arange(blocks * threads)
        self.block, self.local = divmod(self.thread, threads)
        self.warp = self.block * 8 + self.local // 32
        self.data, self.counts = data, Counter()
        self.out = np.zeros(SLOTS * self.thread.size, np.int32)
        self.tile = np.zeros((blocks, TILE), np.int32)
        self.values = [(self.thread * (2 * k + 1) + k).astype(np.int32) for k in range(VARIABLES)]
        self.run(body, np.ones(self.thread.size, bool), None)

    def count(self, name, index, mask):
        for warp in np.unique(self.warp[mask]):
            words = np.unique(index[mask & (self.warp == warp)])
            self.counts[name, "requests"] += 1
            cost = np.bincount(words % 32).max() if "shared" in name else len(np.unique(words // 8))
            self.counts[name, "cost"] += int(cost)

    def holds(self, condition):
        variable, bits, wanted = condition
        return (self.values[variable] & bits != 0) == wanted

    def run(self, body, mask, loop):
        """Returns the threads that reach the end."""
        v = self.values
        for kind, *rest in body:
            if kind == "compute":
                target, a, operator, b, constant = rest
                result = {"+": np.add, "-": np.subtract, "*": np.multiply, "^": np.bitwise_xor}[
                    OPERATORS[operator]
                ](v[a], v[b])
                v[target] = np.where(mask, result + np.int32(constant), v[target])
            elif kind in ("load", "peek"):
                target, source, stride = rest
                index = v[source] * np.int32(stride) & (DATA if kind == "load" else TILE) - 1
                self.count("global load" if kind == "load" else "shared load", index, mask)
                loaded = self.data[index] if kind == "load" else self.tile[self.block, index]
                v[target] = np.where(mask, loaded, v[target])
            elif kind == "store":
                index = self.thread * SLOTS + rest[1]
                self.count("global store", index, mask)
                self.out[index[mask]] = v[rest[0]][mask]
            elif kind == "publish":
                self.tile[self.block[mask], self.local[mask]] = v[rest[0]][mask]
            elif kind == "if":
                held = self.holds(rest[0])
                mask = self.run(rest[1], mask & held, loop) | self.run(rest[2], mask & ~held, loop)
            elif kind == "loop":
                rounds, left = v[rest[0]] & 3, {"break": np.zeros_like(mask)}
                for round_ in range(4):
                    left["break"] |= mask & (rounds == round_)
                    left["continue"] = np.zeros_like(mask)
                    mask = self.run(rest[1], mask & (rounds > round_), left) | left["continue"]
                mask = left["break"]
            else:
                leaving = mask & self.holds(rest[0])
                if kind != "return":
                    loop[kind] |= leaving
                mask = mask & ~leaving
        return mask


def as_ptx(body):
    numbers = itertools.count()

    def test(condition):
        return f"and.b32 x, v{condition[0]}, {condition[1]}; setp.{'ne' if condition[2] else 'eq'}.b32 p, x, 0;"

    def emit(body, loop):
        for kind, *rest in body:
            n = next(numbers)
            if kind == "compute":
                yield "{2} x, v{1}, v{3}; add.s32 v{0}, x, {4};".format(*rest)
            elif kind in ("load", "peek"):
                size, base, space = (
                    (DATA, "data", "global") if kind == "load" else (TILE, "tile", "shared")
                )
                yield f"mul.lo.s32 x, v{rest[1]}, {rest[2]}; and.b32 x, x, {size - 1};"
                yield f"mad.wide.u32 a, x, 4, {base}; ld.{space}.b32 v{rest[0]}, [a];"
            elif kind == "store":
                yield f"mad.wide.u32 a, i, {4 * SLOTS}, out; st.global.b32 [a+{4 * rest[1]}], v{rest[0]};"
            elif kind == "publish":
                yield f"bar.sync 0; mad.wide.u32 a, t, 4, tile; st.shared.b32 [a], v{rest[0]}; bar.sync 0;"
            elif kind == "if":
                yield from (test(rest[0]), f"@p bra then{n};", *emit(rest[2], loop), f"bra end{n};")
                yield from (f"then{n}:", *emit(rest[1], loop), f"end{n}:")
            elif kind == "loop":
                yield f".reg .b32 left{n}; and.b32 left{n}, v{rest[0]}, 3;"
                yield f"top{n}: setp.eq.b32 p, left{n}, 0; @p bra break{n};"
                yield from emit(rest[1], n)
                yield f"continue{n}: sub.s32 left{n}, left{n}, 1; bra top{n}; break{n}:"
            else:
                yield test(rest[0]) + ("@p ret;" if kind == "return" else f"@p bra {kind}{loop};")

    return f""".version 8.0
.target sm_90
.address_size 64
.visible .entry k(.param .u64 p0, .param .u64 p1) {{
.reg .b32 v<{VARIABLES}>, x, t, i, n; .reg .b64 a, data, out, tile; .reg .pred p;
.shared .align 4 .b8 memory[{4 * TILE}];
ld.param.u64 data, [p0]; ld.param.u64 out, [p1]; mov.u64 tile, memory;
mov.u32 t, %tid.x; mov.u32 n, %ntid.x; mov.u32 x, %ctaid.x; mad.lo.u32 i, x, n, t; mov.u32 x, t;
clear: mad.wide.u32 a, x, 4, tile; st.shared.b32 [a], 0; add.u32 x, x, n;
setp.lt.u32 p, x, {TILE}; @p bra clear;
bar.sync 0;
{" ".join(f"mad.lo.s32 v{k}, i, {2 * k + 1}, {k};" for k in range(VARIABLES))}
{chr(10).join(emit(body, None))}
ret;
}}"""


def as_python(body):
    def test(condition):
        return f"if v{condition[0]} & {condition[1]} {'!=' if condition[2] else '=='} 0:"

    def indented(body):
        return ["    " + line for line in emit(body)]

    def emit(body):
        for kind, *rest in body:
            if kind == "compute":
                yield f"v{rest[0]} = int32((v{rest[1]} {OPERATORS[rest[2]]} v{rest[3]}) + {rest[4]})"
            elif kind in ("load", "peek"):
                array, size = ("data", DATA) if kind == "load" else ("tile", TILE)
                yield f"v{rest[0]} = {array}[v{rest[1]} * {rest[2]} & {size - 1}]"
            elif kind == "store":
                yield f"out[i * {SLOTS} + {rest[1]}] = v{rest[0]}"
            elif kind == "publish":
                yield from ("cuda.syncthreads()", f"tile[t] = v{rest[0]}", "cuda.syncthreads()")
            elif kind == "if":
                yield from (test(rest[0]), *indented(rest[1]), "else:", *indented(rest[2]))
            elif kind == "loop":
                yield from (f"for _ in range(v{rest[0]} & 3):", *indented(rest[1]))
            else:
                yield f"{test(rest[0])} {kind}"

    start = [f"tile = cuda.shared.array({TILE}, int32)", "t, i = cuda.threadIdx.x, cuda.grid(1)"]
    start += [f"for x in range(t, {TILE}, cuda.blockDim.x): tile[x] = 0", "cuda.syncthreads()"]
    start += [f"v{k} = int32(i * {2 * k + 1} + {k})" for k in range(VARIABLES)]
    return "\n    ".join(["@cuda.jit\ndef k(data, out):", *start, *emit(body)]) + "\n"
