"""The one error that users see."""


class MMADError(Exception):
    """Bad data or settings. The message names the cause and the fix, and needs no traceback."""
