"""The arguments of each command. Each is named as in the command's Python function."""
