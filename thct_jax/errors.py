"""The exceptions that the command line shows without a traceback."""


class UserError(ValueError):
    """A problem that the user can mend. The message names the cause and the remedy."""


class SetupError(UserError):
    """A library or a model is missing, so the next file would fail in the same way."""


class Stopped(Exception):
    """Training was asked to stop, and saved first."""

    def __init__(self, message: str, signal_number: int):
        super().__init__(message)
        self.signal_number = signal_number
