"""Find out whether a wheel's native libraries load on a clean machine, and repair it. See docs/api.md."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from wheelcheck.version import __version__

if TYPE_CHECKING:
    from wheelcheck.api.audit import audit, tree
    from wheelcheck.api.diff import diff
    from wheelcheck.api.doctor import doctor
    from wheelcheck.api.repair import repair
    from wheelcheck.api.verify import verify
    from wheelcheck.errors import InputError, NetworkError, UsageError, WheelcheckError
    from wheelcheck.model import Finding, Report, TargetReport
    from wheelcheck.options import Environment, Policy
    from wheelcheck.options.repair import RepairOptions
    from wheelcheck.progress import Progress
    from wheelcheck.report import render

__all__ = [
    "Environment",
    "Finding",
    "InputError",
    "NetworkError",
    "Policy",
    "Progress",
    "RepairOptions",
    "Report",
    "TargetReport",
    "UsageError",
    "WheelcheckError",
    "__version__",
    "audit",
    "diff",
    "doctor",
    "render",
    "repair",
    "tree",
    "verify",
]

_MODULE_OF = {
    "audit": "wheelcheck.api.audit",
    "tree": "wheelcheck.api.audit",
    "diff": "wheelcheck.api.diff",
    "doctor": "wheelcheck.api.doctor",
    "repair": "wheelcheck.api.repair",
    "verify": "wheelcheck.api.verify",
    "InputError": "wheelcheck.errors",
    "NetworkError": "wheelcheck.errors",
    "UsageError": "wheelcheck.errors",
    "WheelcheckError": "wheelcheck.errors",
    "Finding": "wheelcheck.model",
    "Report": "wheelcheck.model",
    "TargetReport": "wheelcheck.model",
    "Environment": "wheelcheck.options",
    "Policy": "wheelcheck.options",
    "RepairOptions": "wheelcheck.options.repair",
    "Progress": "wheelcheck.progress",
    "render": "wheelcheck.report",
}


def __getattr__(name: str) -> Any:
    """Import a public name on its first use, so that a small audit starts quickly."""
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return __all__
