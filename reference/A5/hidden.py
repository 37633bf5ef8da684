"""Cases that students do not get."""

from cases import images

HIDDEN = dict.fromkeys(["median5", "window"], (images(192, 64), images(64, 320)))
