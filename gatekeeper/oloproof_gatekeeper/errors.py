class UnanswerableError(ValueError):
    """The question is wrong in itself, so nothing was decided."""
