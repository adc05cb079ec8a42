"""This package implements Python's import system over the installed files."""
