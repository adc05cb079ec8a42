"""This package defines what callers choose. Each field describes both its flag and its configuration key."""

from wheelcheck.options.environment import Environment
from wheelcheck.options.policy import Policy
from wheelcheck.options.table import StrPath

__all__ = ["Environment", "Policy", "StrPath"]
