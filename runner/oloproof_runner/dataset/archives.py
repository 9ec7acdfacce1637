"""The size limit of a file that is read whole, and of a zip archive once unpacked."""

from pathlib import Path
from typing import TYPE_CHECKING

from oloproof_runner.dataset.files import display_path
from oloproof_runner.dataset.problems import UnreadableError
from oloproof_runner.errors import Problem
from oloproof_runner.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Iterator
    from zipfile import ZipFile, ZipInfo

# Stored, deflate and Zstandard. A few bytes of bzip2 or LZMA can unpack to gigabytes in one step.
_METHODS = (0, 8, 93)
# `zipfile` unpacks all that it has read at once, whatever size the member declares.
_STEP = 4096


def file_too_large(path: Path, settings: Settings, verb: str = "is") -> UnreadableError:
    message = f"the file {verb} more than the limit of {settings.max_file_bytes:,} bytes"
    advice = "Raise the limit with OLOPROOF_MAX_FILE_BYTES."
    return UnreadableError(Problem(message, display_path(path), suggestion=advice))


def check_archive(archive: "ZipFile", path: Path, settings: Settings) -> None:
    """Raise UnreadableError if the archive unpacks past the limit. Nothing is unpacked.

    `zipfile` returns no more of a member than its declared size.
    """
    members = archive.infolist()
    if sum(one.file_size for one in members) > settings.max_file_bytes:
        raise file_too_large(path, settings, "unpacks to")
    if any(one.compress_type not in _METHODS or one.flag_bits & 1 for one in members):
        message = "the archive is encrypted, or uses an unsupported compression method"
        advice = "Use the file as its tool wrote it."
        raise UnreadableError(Problem(message, display_path(path), suggestion=advice))


def member_chunks(archive: "ZipFile", member: "ZipInfo") -> "Iterator[bytes]":
    """Yield a member's bytes, in bounded memory even if it understates its size."""
    with archive.open(member) as file:
        while chunk := file.read(_STEP):
            yield chunk
