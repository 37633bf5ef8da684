"""What numba.cuda and numba's simulator share: the library adapter, settings and error analysis."""
