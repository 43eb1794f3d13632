"""Errors whose message is meant for the user: it names the file and the fix."""


class OrveilError(Exception):
    """The work could not be done."""


class InputError(OrveilError):
    """A path, file or option that the caller gave is not usable."""
