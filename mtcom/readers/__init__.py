"""Readers for user-supplied review tables, in any supported format, and for public corpora."""
