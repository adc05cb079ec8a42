"""The errors that mean "no verdict": exit code 2 on the command line."""

from collections.abc import Iterable


class WheelcheckError(Exception):
    """The base of every error that wheelcheck raises on purpose. Its text is written for users."""


class InputError(WheelcheckError):
    """A file cannot be used: it is absent, is not what it claims to be, or is beyond a limit."""

    def __init__(self, path: object, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.path = str(path)
        self.cause = cause


class UsageError(WheelcheckError):
    """An option or a configuration value makes no sense."""


class NetworkError(WheelcheckError):
    """An index or a download cannot be reached, or answers wrongly."""


def describe(error: OSError) -> str:
    """An operating system error without its number and its repeated path."""
    return (error.strerror or str(error)).lower()


def internal_error(error: Exception) -> str:
    return f"internal error ({error!r}); please report it, with the output of WHEELCHECK_DEBUG=1"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1)
    return f"; did you mean {close[0]}?" if close else ""
