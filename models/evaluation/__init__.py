"""The evaluation and comparison workflows."""
