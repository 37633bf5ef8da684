"""Cases that students do not get."""

from cases import samples, summands

HIDDEN = {
    "total": [summands(33), summands(100_003)],
    "histogram": [samples(1), samples(70_001, highest=0)],
}
