"""Cases that students do not get."""

from cases import picks, tens

HIDDEN = {
    "scale_ten": [tens(1, 1024), tens(2561, 256)],
    "gather": [picks(1, 129), picks(5000, 33)],
}
