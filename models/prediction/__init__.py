"""The prediction workflows, for one review or a file."""
