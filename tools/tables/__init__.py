"""What `tools.make_tables` derives each table with."""
