class UnanswerableError(ValueError):
    """The assessment request is invalid, so nothing was decided."""
