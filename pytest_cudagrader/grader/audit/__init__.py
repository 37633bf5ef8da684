"""The host-work audit: did the GPU compute the answer, or the host? See docs/marks.md."""
