"""This module defines the errors that mean "no verdict". On the command line, they give exit code 2."""

from collections.abc import Iterable


class WheelcheckError(Exception):
    """This is the base of every error that wheelcheck raises on purpose. Its text is written for users."""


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
    """Return the text of an operating system error, without its number and its path."""
    return (error.strerror or str(error)).lower()


def internal_error(error: Exception) -> str:
    """Return what users are told of an unexpected exception."""
    return f"internal error ({error!r}); please report it, with the output of WHEELCHECK_DEBUG=1"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """Return a suggestion to append to an error message, or "" if no known word is close."""
    from difflib import get_close_matches

    close = get_close_matches(word, list(known), n=1)
    if not close:
        return ""
    return f"; did you mean {close[0]}?"
