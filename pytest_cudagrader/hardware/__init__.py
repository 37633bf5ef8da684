"""GPU profiles and occupancy."""
