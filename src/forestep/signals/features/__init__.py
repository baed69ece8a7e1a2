"""Blocks that take signals to the features that a model reads."""
