"""GPU specifications, launch limits, occupancy and the model of execution time."""
