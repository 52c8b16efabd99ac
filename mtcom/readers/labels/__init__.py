"""Read the labels and spans of a table or a corpus, and map them to the taxonomy's aspects."""
