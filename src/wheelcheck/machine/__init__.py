"""The user's machine, in memory: what is installed where."""
