"""Loading PTX: compiled kernels, their variables, and their memory instructions."""
