"""Layers and batch preparation that several model families share."""
