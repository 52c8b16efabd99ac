"""The training workflow and the trainer shared by all models."""
