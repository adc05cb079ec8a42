"""This package describes what each version of an operating system, a C library and Python supplies."""
