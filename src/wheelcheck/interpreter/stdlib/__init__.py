"""Stand-ins for the standard library that act on the machine in memory, never on the host."""
