"""The run directory: writing, validating and loading it."""
