"""The files, variables and local servers that the Python code in one host has used so far."""

import asyncio
import os
import re
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from oloproof_runner.cache.variables import (
    copied_names,
    counts_as_read,
    is_ambient,
    variable_digest,
)
from oloproof_runner.guest import files
from oloproof_runner.guest.variables import ALL
from oloproof_runner.guest.watcher import Use
from oloproof_runner.privacy.secrets import Secrets
from oloproof_runner.records import FileRead, VariableRead

# A shorter value that the app never asked for is a setting, and masking it would garble errors.
_SHORTEST_COPIED_SECRET = 8
_DOTENV_NAME = re.compile(r"\.env(\..*)?|.*\.env")
_DOTENV_LINE = re.compile(r"""^\s*(?:export\s+)?([\w.]+)\s*=[ \t]*(?:(["'])(.*?)\2|(\S+))""", re.M)


def is_dotenv(path: str) -> bool:
    return bool(_DOTENV_NAME.fullmatch(Path(path).name))


class Dependencies:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.variables: Mapping[str, str] = dict(os.environ)
        """The environment that the code starts with."""
        self.secrets = Secrets()
        self.servers: set[str] = set()
        """The local servers that the system connected to."""
        self.written: set[str] = set()
        self.late_readers: set[str] = set()
        """The evaluators that read a project file after they were imported."""
        self.reads: dict[tuple[str, str], str] = {}
        """The latest digest, by reader and path."""
        self._system_reads: list[tuple[str, str]] = []
        self._generation_reads: list[tuple[str, str]] = []
        self._records: list[FileRead | VariableRead] = []
        self._unhashed: deque[tuple[str, str, list[int]]] = deque()
        self._hashed: dict[str, tuple[list[int], str]] = {}
        self._hashing = asyncio.Lock()
        self._variables_read: set[tuple[str, bool, bool]] = set()
        self._values = self.variables

    def add_variables(self, defaults: Mapping[str, str]) -> None:
        """Give the code further variables, before it starts. Those of the environment win."""
        self.variables = self._values = {**defaults, **self.variables}

    def record(self, uses: Iterable[Use]) -> None:
        """Record the uses that the guest's watcher reported."""
        for use in uses:
            match use:
                case ["read", reader, path, None, stamp]:
                    self._unhashed.append((reader, path, stamp))
                case ["read", reader, path, digest, _]:
                    self.note_read(reader, path, digest)
                case ["written", path]:
                    self.written.add(path)
                case ["variable", name, by_name, judging]:
                    self.note_variable(name, by_name=by_name, judging=judging)
                case ["values", values]:
                    self._values = values
                    self.secrets.add_variables(values)
                    for name, by_name, _ in self._variables_read:
                        self._mask(name, by_name=by_name)
                case ["server", server, False]:
                    self.servers.add(server)

    async def hash_pending(self) -> None:
        """Hash the large files that were read, each once.

        Await this before storing an answer, so that its dependencies are stored with it.
        """
        while self._unhashed:
            async with self._hashing:
                if self._unhashed:
                    reader, path, stamp = self._unhashed[0]
                    digest = await asyncio.to_thread(self._digest_at, path, stamp)
                    self.note_read(reader, path, digest)
                    self._unhashed.popleft()

    def _digest_at(self, path: str, stamp: list[int]) -> str:
        file = Path(self._root, path)
        if self._hashed.get(path, (None,))[0] != stamp:
            digest = (
                files.digest_of(file) if files.stamp_of(file) == stamp else files.CHANGED_IN_USE
            )
            self._hashed[path] = (
                stamp,
                digest if files.stamp_of(file) == stamp else files.CHANGED_IN_USE,
            )
        return self._hashed[path][1]

    def note_read(self, reader: str, path: str, digest: str) -> None:
        if self.reads.get((reader, path)) == digest:
            return
        self.reads[reader, path] = digest
        self.mask_dotenv(path)
        # A module is opened once, by whoever imports it first, so any might be the system's.
        if reader == files.SYSTEM or path.endswith(".py"):
            self._system_reads.append((path, digest))
        elif reader == files.GENERATION:
            self._generation_reads.append((path, digest))
        if reader not in (files.SYSTEM, files.GENERATION):
            self.late_readers.add(reader)
            self._records.append(FileRead(path=path, digest=digest, judging=True))

    def note_variable(self, name: str, *, by_name: bool, judging: bool) -> None:
        if (name, by_name, judging) in self._variables_read:
            return
        self._variables_read.add((name, by_name, judging))
        self._mask(name, by_name=by_name)
        if counts_as_read(name, by_name=by_name):
            self._records += (
                VariableRead(
                    name=one,
                    digest=variable_digest(one, self.variables),
                    by_name=by_name,
                    judging=judging,
                )
                for one in ([name, *copied_names(self.variables)] if name == ALL else [name])
            )

    def _mask(self, name: str, *, by_name: bool) -> None:
        for one in self._values if name == ALL else self._values.keys() & {name}:
            value = self._values[one]
            is_plain = is_ambient(one) or value.startswith("/")
            if by_name or (len(value) >= _SHORTEST_COPIED_SECRET and not is_plain):
                self.secrets.add_setting(one, value)

    def mask_dotenv(self, path: str) -> None:
        """Mask the keys in a `.env` file. Some libraries read them without setting variables."""
        file = Path(self._root, path)
        with suppress(OSError):
            if is_dotenv(path) and file.is_file():
                lines = _DOTENV_LINE.findall(file.read_text("utf-8", errors="replace"))
                self.secrets.add_variables({line[0]: line[2] or line[3] for line in lines})

    def take_system_reads(self) -> list[tuple[str, str]]:
        """Return the path and digest of each file that the system read since the last call."""
        reads, self._system_reads = self._system_reads, []
        return reads

    def take_generation_reads(self) -> list[tuple[str, str]]:
        """Return the new reads, other than of modules, by a staged system's generation."""
        reads, self._generation_reads = self._generation_reads, []
        return reads

    def take_records(self) -> list[FileRead | VariableRead]:
        """Return the new variable reads, and the new file reads by evaluators."""
        records, self._records = self._records, []
        return records

    def as_left(self, imported: Iterable[str]) -> list[FileRead]:
        """Return the current digest of each file that the code both depends on and wrote to."""
        paths = self.written.intersection([*imported, *(path for _, path in self.reads)])
        return [
            FileRead(
                path=path,
                digest=self._digest_at(path, files.stamp_of(Path(self._root, path))),
                written=True,
            )
            for path in sorted(paths)
        ]
