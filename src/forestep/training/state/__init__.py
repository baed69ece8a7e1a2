"""Fits models of the state task."""
