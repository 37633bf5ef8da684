"""Cases that students do not get."""

from cases import images

HIDDEN = dict.fromkeys(["invert", "rank"], (images(2), images(47)))
