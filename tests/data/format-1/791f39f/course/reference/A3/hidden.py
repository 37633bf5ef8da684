"""Cases that students do not get."""

from cases import matrices

HIDDEN = {"rmm": [matrices(2, 510, 2), matrices(66, 2, 130), matrices(258, 34, 2)]}
