"""Cases that students do not get."""

from cases import matrices

HIDDEN = dict.fromkeys(["plain", "tiled"], (matrices(1, 700, 1), matrices(65, 1, 33)))
