"""One self-contained HTML page of positive and negative opinions per shop."""
