"""Data generators and reference implementations that tests and benchmarks share."""
