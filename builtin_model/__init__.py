"""The training data and the training script of the bundled model. Not part of the wheel."""
