"""A file that cannot be read gets its cause, and never "unknown format"."""

import io
import zipfile

import pytest

from oloproof.importers.reading import read_files
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings


def zipped(data, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        archive.writestr("header.json", data)
    return buffer.getvalue()


BAD_FILES = {
    "the file is empty": b" \n",
    "not valid JSON at line 2, column 8": b'{"eval":\n {"a": ',
    "line 2: not valid JSON": b'{"a": 1}\n{"a": ',
    "not UTF-8 text: it contains a NUL": '{"a": 1}'.encode("utf-16"),
    ":2: the file is not UTF-8": b"id,ok\n\xe9,1",
    "OLOPROOF_MAX_DEPTH": b"[" * 200 + b"]" * 200,
    "integer string conversion": b"[" + b"9" * 5000 + b"]",
    "is more than the limit of 10,000 bytes": b" " * 10_001,
    "unpacks to more than the limit": zipped(b" " * 10_001),
    "unsupported compression": zipped(b"{}", zipfile.ZIP_BZIP2),
    "cannot be unpacked": zipped(b"{}")[:-10],
    "not a result file of a known format": b'{"a": 1}',
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, message):
    (path := tmp_path / "results").write_bytes(BAD_FILES[message])
    with pytest.raises(ConfigError, match=message):
        read_files([path], None, Settings(max_file_bytes=10_000))


def test_a_folder_and_an_absent_file_are_named(tmp_path):
    for path, message in ((tmp_path, "is a directory"), (tmp_path / "*.xml", "no such file")):
        with pytest.raises(ConfigError, match=message):
            read_files([path], None, Settings())
