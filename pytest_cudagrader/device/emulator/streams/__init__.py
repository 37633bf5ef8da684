"""The order and the timing of work on streams."""
