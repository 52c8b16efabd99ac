"""MIMN, the multi-interactive memory network."""
