"""This package implements the Python language: values, expressions, statements and calls."""
