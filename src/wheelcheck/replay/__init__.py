"""This package finds the entry points of a wheel, runs each one, and records what happens."""
