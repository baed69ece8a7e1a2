"""Drafts a study, and reads and checks its recordings."""
