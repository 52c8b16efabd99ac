"""Inference, metrics and calibration."""
