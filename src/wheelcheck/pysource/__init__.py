"""This package reads Python source: syntax trees, outlines, and the names that reach the loader."""
