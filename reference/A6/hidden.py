"""Cases that students do not get."""

from cases import matrix

HIDDEN = {"transpose": [matrix(1, 100), matrix(100, 1), matrix(65, 65)]}
