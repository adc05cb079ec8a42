"""How callers hear of long work."""


class Progress:
    """Told about long work. This one says nothing; subclass it to show progress."""

    def say(self, message: str) -> None:
        """Something that the user should know now, such as how much will be downloaded."""

    def advance(self, task: str, done: int, total: int) -> None:
        """`done` of `total` bytes of `task` are finished. Called from any thread."""

    def finished(self, done: int, total: int) -> None:
        """`done` of the call's `total` wheels have their reports."""
