"""Failures that end in a message for the user, not in a traceback."""


class RovedistError(Exception):
    """The work could not be done. The message gives the cause and what to do."""

    exit_status = 1


class InputError(RovedistError):
    """A file, key or option is wrong. The message says where, and how to mend it."""

    exit_status = 2
