"""The stored result of a segmented case: its record, its files, and where they came from."""
