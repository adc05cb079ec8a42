"""Reading and writing wheels: members, RECORD, metadata."""
