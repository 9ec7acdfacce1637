"""Recognizes an exception that a lack of memory caused, and words the error for it."""

import errno

from oloproof_runner.errors import HarnessError

# Only their text tells that the loader, a thread or DuckDB got no memory.
_PHRASES = (
    *("out of memory", "cannot allocate memory", "bad_alloc", "failed to map segment"),
    *("cannot map zero-fill pages", "can't start new thread", "allocation failure"),
    *("failed to allocate", "could not allocate", "failed to pin block"),
)


def out_of_memory_error(error: BaseException) -> HarnessError | None:
    """Return the error to report if this exception, or one that led to it, is a lack of memory."""
    cause: BaseException | None = error
    while cause is not None and not _lacks_memory(cause):
        cause = cause.__context__
    if cause is None:
        return None
    return HarnessError(
        "out of memory\n"
        "    Free some memory, or raise the limit of the container or of `ulimit -v`, and run it "
        "again. The store is not damaged."
    )


def _lacks_memory(error: BaseException) -> bool:
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return any(phrase in str(error).lower() for phrase in _PHRASES)
