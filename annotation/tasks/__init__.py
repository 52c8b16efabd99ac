"""Selecting reviews and uploading them as tasks."""
