"""This package holds all that touches the host, the machine that wheelcheck runs on. An audit needs none of it."""
