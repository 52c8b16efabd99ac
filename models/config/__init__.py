"""The config schema and preset values that the model families share."""
