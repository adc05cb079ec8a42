"""This package turns requirements into wheels: it reads indexes, resolves versions and downloads files."""
