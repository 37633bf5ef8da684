"""Device memory: allocations, copies, and the migration of mapped and managed pages."""
