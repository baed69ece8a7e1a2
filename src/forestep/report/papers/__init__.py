"""Draws the two papers' tables and figures."""
