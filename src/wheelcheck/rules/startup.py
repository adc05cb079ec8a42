"""What the faults of Python code say to people."""

from __future__ import annotations

from collections.abc import Callable

from wheelcheck.loader.faults import Kind
from wheelcheck.model import Remedy
from wheelcheck.rules.causes import Cause
from wheelcheck.rules.phrases import Words, name_of

WORDS_BY_KIND: dict[Kind, Callable[[Cause], Words]] = {
    Kind.NO_FOLDER: lambda cause: Words(
        f"os.add_dll_directory() is given {cause.first.fault.library}, which does not exist",
        Remedy("ship the folder, or test that it exists first"),
        (("users see", "FileNotFoundError: [WinError 2] The system cannot find the file specified"),),
    ),
    Kind.NO_ENTRY: lambda cause: Words(
        f"{name_of(cause, cause.first.fault.file)} is imported, and does not export {cause.first.fault.symbols[0]}",
        Remedy("give the file the name of the module that it defines"),
        (("users see", "ImportError: dynamic module does not define module export function"),),
    ),
}
