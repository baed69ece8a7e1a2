"""From files to the columns that a model takes.

`opening` reads the files that `locating` finds, and has `assembly` put them on one clock. `corrections` and `binding`
then work on the opened recording.
"""
