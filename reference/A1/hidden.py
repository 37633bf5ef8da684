"""Cases that students do not get."""

from cases import filling, labelling, vectors

HIDDEN = {
    "fill": [filling(1, 3, 32), filling(1025, 2, 1024)],
    "label": [labelling(33)],
    "vector_add": [vectors(255), vectors(1025), vectors(70_001)],
}
