"""The one error that the commands print as a message, with no traceback."""


class InputError(ValueError):
    """A mistake in what the user gave. The message names the cause and what to do next."""
