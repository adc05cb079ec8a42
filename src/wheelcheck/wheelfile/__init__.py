"""This package reads and writes wheels: their zip members, their RECORD and their metadata."""
