"""Checks that the scans show one whole brain, and are the sequences that they were given as."""
