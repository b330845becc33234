"""Each command's options. Nothing heavy is imported here, so that `--help` answers at once."""
