"""Build the dataset from the store: select, group, split, label and write reviews."""
