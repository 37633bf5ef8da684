"""The submission's process. It runs untrusted code, so no count that it reports earns a mark."""
