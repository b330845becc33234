"""The `prepablation` command."""
