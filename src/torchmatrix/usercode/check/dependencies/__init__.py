"""The packages beside torch: which a project has, and which of them must move with it."""
