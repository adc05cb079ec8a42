"""This package models the user's machine in memory: which files are installed where."""
