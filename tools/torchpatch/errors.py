"""The one exception that the command line shows without a traceback, and its common advice."""

NOTHING_CHANGED = "Nothing was changed."
UNCHANGED = "The checkout was not changed."
NOTHING_WRITTEN = "No patch file was changed."
NOT_SENT = "Nothing was sent."


class Failure(Exception):
    """A cause, and the lines that say what state things are in and what to do next."""

    def __init__(self, cause: str, *advice: str) -> None:
        super().__init__(cause, *advice)
        self.cause = cause
        self.advice = advice

    def __str__(self) -> str:
        lines = (line for text in self.advice for line in text.splitlines())
        return "\n  ".join([self.cause, *lines])
