"""From files to the columns that a model takes: one clock, corrections, and channels found by name."""
