"""What an operating system, a C library and a Python supply, by version."""
