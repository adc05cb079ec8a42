"""All that touches the machine that wheelcheck runs on. An audit needs none of it."""
