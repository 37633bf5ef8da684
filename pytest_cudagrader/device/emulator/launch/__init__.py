"""One launch, from its configuration to its results."""
