"""The credentials of managed jobs: encrypted at rest, and sent only to their own origins."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from oloproof.workspace.db.credentials import CredentialTable, EncryptedCredential
from oloproof.workspace.db.database import as_json
from oloproof.workspace.errors import InvalidRequestError
from oloproof.workspace.job_wire import CREDENTIAL_NAME, Credential, NewCredential
from oloproof.workspace.jobs.restrictions import PROVIDERS, Destination, refusal
from oloproof.workspace.jobs.settings import read_job_settings
from oloproof.workspace.state import Workspace
from oloproof_runner.atomic_write import atomic_write
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import write_private
from oloproof_runner.settings import config_folder

_KEY_BYTES, _NONCE_BYTES = 32, 12
# A shorter value would not be masked if a system echoed it.
_VALUE = re.compile(r"[ -~]{6,16384}")
_MOVE_THE_KEY = "On the workspace, set OLOPROOF_WORKSPACE_KEY_FILE to a persistent file elsewhere."


class Vault:
    def __init__(self, workspace: Workspace) -> None:
        self._table, self._data = CredentialTable(workspace.db), workspace.data
        key_file = read_job_settings().workspace_key_file or config_folder() / "workspace.key"
        self._key_file = Path(os.path.realpath(key_file))
        self.revision = secrets.token_hex(8)
        """Changes at each start and whenever a credential does. Read it before the values."""

    def credentials(self) -> list[Credential]:
        return self._table.all()

    def save(self, name: str, new: NewCredential, *, by: str) -> Credential:
        if not re.fullmatch(CREDENTIAL_NAME, name):
            raise InvalidRequestError(
                "a credential's name must be like a variable's, such as JUDGE_KEY"
            )
        value = new.value.removeprefix("\ufeff").strip()
        if not _VALUE.fullmatch(value):
            raise InvalidRequestError(
                "a credential must be one line of 6 to 16,384 ASCII characters"
            )
        default_origins = [PROVIDERS[name]] if name in PROVIDERS else []
        credential = Credential(
            name=name,
            origins=sorted(set(new.origins or default_origins)),
            projects=new.projects,
            set_at=datetime.now(UTC),
            set_by=by,
        )
        self._table.save(name, self._encrypt(credential, value))
        self.revision = secrets.token_hex(8)
        return credential

    def remove(self, name: str) -> None:
        self._table.delete(name)
        self.revision = secrets.token_hex(8)

    def release(self, project: str, destinations: Sequence[Destination]) -> dict[str, str]:
        """Return the values that these destinations read, by name, or raise ConfigError."""
        values, problems = {}, []
        for name in dict.fromkeys(n for one in destinations for n in (*one.needs, *one.takes)):
            # A job has one set of variables, so a value reaches every destination that reads it.
            readers = [one for one in destinations if name in (*one.needs, *one.takes)]
            is_required = any(name in one.needs for one in readers)
            encrypted = self._find(name, project)
            if encrypted is None:
                problems += [_not_set(name, readers[0])] if is_required else []
            elif refused := list(_not_bound(encrypted.credential, readers)):
                problems += refused if is_required or len(refused) < len(readers) else []
            else:
                values[name] = self._decrypt(name, encrypted)
        if problems:
            raise ConfigError(*problems)
        return values

    def _find(self, name: str, project: str) -> EncryptedCredential | None:
        if (encrypted := self._table.get(name)) is None:
            return None
        credential = encrypted.credential
        is_for_project = credential.projects is None or project in credential.projects
        # The name in the record is authenticated, and the row's key is not.
        return encrypted if is_for_project and credential.name == name else None

    def _encrypt(self, credential: Credential, value: str) -> EncryptedCredential:
        record, nonce = as_json(credential), secrets.token_bytes(_NONCE_BYTES)
        # The record is authenticated too, so editing the database cannot add an origin.
        ciphertext = self._cipher(create=True).encrypt(nonce, value.encode(), record.encode())
        return EncryptedCredential(record, nonce + ciphertext)

    def _decrypt(self, name: str, encrypted: EncryptedCredential) -> str:
        nonce, ciphertext = encrypted.ciphertext[:_NONCE_BYTES], encrypted.ciphertext[_NONCE_BYTES:]
        try:
            cipher = self._cipher(create=False)
            return cipher.decrypt(nonce, ciphertext, encrypted.record.encode()).decode()
        except (InvalidTag, ValueError, ConfigError):
            message = f"the workspace's key file cannot decrypt {name}"
            advice = "Restore the key file, or set the credential again."
            raise ConfigError(refusal("credential_unreadable", message, advice)) from None

    def _cipher(self, *, create: bool) -> AESGCM:
        path = self._key_file
        if path.is_relative_to(os.path.realpath(self._data)):
            message = "the key file must not be in the data folder, beside what it protects"
            raise ConfigError(Problem(message, str(path), suggestion=_MOVE_THE_KEY))
        try:
            if create and not path.exists():
                _create_key(path)
            key = bytes.fromhex(path.read_text("utf-8-sig"))
        except OSError as error:
            message = f"cannot use the key file: {error.strerror}"
            raise ConfigError(Problem(message, str(path), suggestion=_MOVE_THE_KEY)) from error
        except ValueError:
            key = b""
        if len(key) != _KEY_BYTES:
            message = "the key file must hold 64 hex digits"
            advice = "Restore it, or make a new key with: openssl rand -hex 32"
            raise ConfigError(Problem(message, str(path), suggestion=advice))
        return AESGCM(key)


def _create_key(path: Path) -> None:
    """Write a private key file atomically, unless another workspace has just made one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), atomic_write(path, durable=True, overwrite=False) as draft:
        write_private(draft, f"{secrets.token_hex(_KEY_BYTES)}\n".encode())


def _how_to_set(name: str, reader: Destination) -> str:
    return f"An admin can run: oloproof credentials set {name} --stdin --origin {reader.origin}"


def _not_set(name: str, reader: Destination) -> Problem:
    message = f"the project has no credential {name}, and a job cannot read environment variables"
    return refusal("credential_not_set", message, _how_to_set(name, reader), reader.key)


def _not_bound(credential: Credential, readers: Sequence[Destination]) -> Iterator[Problem]:
    for one in readers:
        if one.origin not in credential.origins:
            message = f"{credential.name} may not be sent to {one.origin}"
            advice = _how_to_set(credential.name, one)
            yield refusal("credential_not_bound", message, advice, one.key)
