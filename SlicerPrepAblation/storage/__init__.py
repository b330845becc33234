"""How anything gets onto the disk.

`atomic` writes whole or not at all. `output_folder` adds locks, and never loses a file that the user added or edited.
`case_folders` builds on both for outputs with a folder for each case, and lets their commands resume.
"""
