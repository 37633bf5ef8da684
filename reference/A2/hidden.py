"""Cases that students do not get."""

from cases import matrix, pairing

HIDDEN = {
    "thread_id": [pairing((1, 1, 3), (1, 1, 64)), pairing((2, 1, 1), (1024, 1, 1))],
    "increment": [matrix(1, 1025), matrix(1025, 1), matrix(33, 33)],
}
