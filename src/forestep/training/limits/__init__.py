"""Fits what a model knows of sound input, so that it can tell a fault."""
