"""`init`: from a folder of files to a study, with a mark wherever the files cannot tell."""
