"""Cases that students do not get."""

from cases import numbers

HIDDEN = dict.fromkeys(["two_steps", "streamed", "in_place"], (numbers(5), numbers(257)))
