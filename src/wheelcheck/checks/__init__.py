"""This package holds the checks that need several replays or several wheels."""
