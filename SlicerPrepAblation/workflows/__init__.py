"""What each command does, for the command line, the panels and the Python interface alike.

Each module or folder here is named after its command, apart from three that commands share: `runner` is the loop
over cases, `pools` is where its tasks run, and `processed_cases` is what `preprocess` and `fuse` have in common.
"""
