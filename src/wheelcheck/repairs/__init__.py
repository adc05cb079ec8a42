"""From a trace's faults to a plan, and from a plan to new bytes."""
