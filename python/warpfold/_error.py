"""The package's exception."""


class Error(Exception):
    """A source, a module file or a call that Warpfold refuses, or a failed run."""

    __module__ = "warpfold"
