"""What each command does, for the command line, the panels and the Python interface alike."""
