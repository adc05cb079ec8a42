"""This package holds the public functions, which `wheelcheck` exports."""
