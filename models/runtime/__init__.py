"""Devices, tensor transfer and distributed processes."""
