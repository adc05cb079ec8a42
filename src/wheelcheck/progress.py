"""This module defines how callers hear of long work."""


class Progress:
    """This class is told about long work, and says nothing. Subclass it to show progress."""

    def say(self, message: str) -> None:
        """Report something that the user should know now, such as how much will be downloaded."""

    def advance(self, task: str, done: int, total: int) -> None:
        """Report that `done` of the `total` bytes of `task` are finished. Any thread may call this."""

    def finished(self, done: int, total: int) -> None:
        """Report that `done` of the call's `total` wheels have their reports."""
