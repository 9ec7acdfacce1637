"""Replaces each `{{file:PATH}}` with the file's text while the config loads.

From then on the text is part of the config. So it is in every identity, and a runner service or a
managed job gets it without reading a file.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import BaseModel

from oloproof_runner.config.document import Where
from oloproof_runner.hosts.dependencies import is_dotenv
from oloproof_runner.privacy.secrets import is_key_name
from oloproof_runner.settings import MIB
from oloproof_runner.values.placeholders import FILE, pieces
from oloproof_runner.values.templates import file_as_template, named_texts

_MAX_BYTES = 16 * MIB
_FILE_OPTIONS = ("system_prompt_file", "tools_file", "rubric_file")
_PRIVATE_FOLDERS = {".git", ".oloproof"}


def _names_in(text: str) -> Iterator[str]:
    return (name for piece, is_raw in pieces(text) if not is_raw for name in FILE.findall(piece))


def named_files(value: Any) -> list[str]:
    """Return the files that a part of a config, as it is written, reads in while it loads."""
    names: list[str] = []
    for key, text in named_texts(value):
        names += _names_in(text)
        if key in _FILE_OPTIONS and text.isprintable():
            names.append(text)
    return list(dict.fromkeys(names))


def schema_files(value: Any) -> Iterator[str]:
    """Yield the JSON Schema files that evaluators, as they are written, name."""
    for one in value if isinstance(value, list) else ():
        options = dict(one) if isinstance(one, BaseModel | dict) else {}
        names = options.get("schema"), options.get("definition")
        yield from (name for name in names if isinstance(name, str))


@dataclass
class IncludedFiles:
    root: Path
    dataset: list[str]
    env_file: str | None
    _size: int = 0

    def include(self, where: Where, text: str) -> str:
        """Return a template with its files' text in it, or raise ValueError."""
        if not any(_names_in(text)):
            return text
        if "headers" in where[2:-1] and is_key_name(str(where[-1])):
            raise ValueError("a file's text is stored with the config; give a key as ${NAME}")
        return "".join(
            f"{{% raw %}}{piece}{{% endraw %}}"
            if is_raw
            else FILE.sub(lambda found: self._text(where, found[1]), piece)
            for piece, is_raw in pieces(text)
        )

    def read(self, name: str) -> str:
        """Return the text of a file that a system's option names, which may be above the folder."""
        return self._read(self._path(name, for_system=True), name)

    def _text(self, where: Where, name: str) -> str:
        path = self._path(name, for_system=where[0] == "system")
        if not path.is_relative_to(os.path.realpath(self.root)):
            raise ValueError(f"{name} is outside the project; name a file in the config's folder")
        text = self._read(path, name)
        if any(_names_in(text)):
            raise ValueError(f"{name} includes another file; name both files in the config")
        if where[2:] == ("url",):
            return quote(text.strip(), safe="")
        is_one_line = where[-1] == "version" or where[2:3] in (("headers",), ("query",))
        return file_as_template(text.strip() if is_one_line else text)

    def _path(self, name: str, *, for_system: bool) -> Path:
        if Path(name).is_absolute():
            raise ValueError(f"{name} is an absolute path; write it relative to the config")
        path = Path(os.path.realpath(self.root / name))
        if _PRIVATE_FOLDERS.intersection(
            Path(os.path.relpath(path, os.path.realpath(self.root))).parts
        ):
            raise ValueError(f"{name} belongs to git or to the store; name a file of the project")
        if is_dotenv(name) or is_dotenv(path.name) or self._is(path, self.env_file):
            raise ValueError(f"{name} holds variables; read one with ${{NAME}}")
        if for_system and any(self._is(path, one) for one in self.dataset):
            raise ValueError(
                f"{name} is the dataset, whose expected values the system may not see; "
                "read a case with {{input.field}}"
            )
        return path

    def _is(self, path: Path, name: str | None) -> bool:
        try:
            return name is not None and path.samefile(Path(self.root, name))
        except (OSError, ValueError):
            return False

    def _read(self, path: Path, name: str) -> str:
        try:
            if path.exists() and not path.is_file():
                raise OSError(0, "it is not a regular file")
            self._size += path.stat().st_size
            if self._size > _MAX_BYTES:
                raise OSError(0, f"the included files are over {_MAX_BYTES:,} bytes in all")
            text = path.read_text("utf-8-sig")
            if "\0" in text:
                raise UnicodeError
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or "it is not UTF-8 text"
            raise ValueError(
                f"cannot read {name}: {cause}; name a UTF-8 file, relative to this one"
            ) from error
        return text
