"""Readers for public labelled corpora, whose format is detected from the file content."""
