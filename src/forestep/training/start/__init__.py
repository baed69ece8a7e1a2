"""Fits models of the start task."""
