"""The error that users are meant to read."""


class InputError(Exception):
    """Input, settings or this machine cannot serve the request, and trying again will not help.

    The message is one line: what was found, what was expected and what to do. It holds no patient name or ID.
    """
