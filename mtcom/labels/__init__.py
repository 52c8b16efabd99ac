"""Derive a review's aspect labels and term spans from its scores, tags and text."""
