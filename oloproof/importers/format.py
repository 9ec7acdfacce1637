"""What a result format provides."""

from collections.abc import Callable
from dataclasses import dataclass

from oloproof.importers.results import Results
from oloproof.importers.source_file import SourceFile


@dataclass(frozen=True, slots=True)
class ResultFormat:
    name: str
    """The value of `--format`."""
    title: str
    """What messages call such a file, such as "an Inspect AI log"."""
    recognises: Callable[[SourceFile], bool]
    """Decides by the content, and never by the file's name."""
    read: Callable[[SourceFile], list[Results]]
    """Returns the results of each system in the file, or raises ConfigError."""
    hides_content_ids: bool = False
    """Whether `read` itself keeps content out of the ids, so that one may equal its input."""
