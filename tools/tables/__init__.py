"""This package holds the code with which `tools.make_tables` derives each table."""
