"""Transpose. README.md has the task."""


def transpose(matrix, out):
    """Launch a kernel that sets out[j, i] = matrix[i, j]."""
    raise NotImplementedError("transpose")
