"""Random kernels in PTX whose accesses to shared and global memory may race."""

import random

START = """.version 8.0\n.target sm_80\n.address_size 64\n.file 1 "k.py"
.visible .entry k(.param .u64 p) {
.reg .b32 %t, %i, %v, %n, %sum; .reg .b64 %g, %s, %a; .reg .pred %p;
.shared .align 4 .b8 tile[512];
ld.param.u64 %g, [p]; mov.u64 %s, tile; mov.u32 %t, %tid.x; mov.u32 %n, 0; mov.u32 %sum, 0;
again:
"""
END = """add.u32 %n, %n, 1; setp.lt.u32 %p, %n, 2; @%p bra again;
mul.wide.u32 %a, %t, 4; add.u64 %a, %a, %g; st.global.u32 [%a+512], %sum; ret; }"""
INDICES = [
    "mov.u32 %i, %t;",
    "mov.u32 %i, %t;",
    "add.u32 %i, %t, 64;",
    "xor.b32 %i, %t, 32;",
    "shr.u32 %i, %t, 4;",
    "and.b32 %i, %t, 15;",
    "mad.lo.u32 %i, %t, %n, %t;",
]
LOAD = "ld.{0}.u32 %v, [%a]; add.u32 %sum, %sum, %v;"
ACTIONS = [
    LOAD,
    LOAD,
    LOAD,
    "st.{0}.u32 [%a], %t;",
    "red.{0}.add.u32 [%a], 1;",
    "ld.{0}.u8 %v, [%a];",
]


def kernel(seed):
    draw, lines = random.Random(seed), []
    fill = [(index, ACTIONS[3], "shared") for index in INDICES[1:3]] * (seed % 4 > 0)
    drawn = (
        (draw.choice(INDICES), draw.choice(ACTIONS), draw.choice(["shared"] * 4 + ["global"]))
        for _ in range(4)
    )
    for line, (index, action, space) in enumerate([*fill, *drawn], 1):
        barrier = "bar.sync 0;" * (line == len(fill) or draw.random() < 0.4)
        address = f"mul.wide.u32 %a, %i, 4; add.u64 %a, %a, %{space[0]};"
        lines.append(f".loc 1 {line} 1\n{index} {address} {action.format(space)} {barrier}\n")
    return START + "".join(lines) + END
