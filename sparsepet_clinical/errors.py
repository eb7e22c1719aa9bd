"""The error that users are meant to read."""


class InputError(Exception):
    """Input, settings or this machine cannot serve the request, and trying again will not help.

    The message is one line: what was found, what was expected and what to do. It holds no patient name or ID.
    """


def one_line(error: BaseException) -> str:
    """Another author's exception, with its class."""
    return " ".join(f"{type(error).__name__}: {error}".split())
