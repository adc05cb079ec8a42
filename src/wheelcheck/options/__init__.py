"""What callers choose. Each field is the one description of its flag and of its configuration key."""

from wheelcheck.options.environment import Environment
from wheelcheck.options.policy import Policy
from wheelcheck.options.table import StrPath

__all__ = ["Environment", "Policy", "StrPath"]
