"""Keys for managed jobs: encrypted at rest, and bound to the origins that they may be sent to."""

import os
import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from aiohttp import web
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from oloproof.workspace.auth import ADMINS, Access, WorkspaceRoute, read_model
from oloproof.workspace.core import RouteGroup, Workspace
from oloproof.workspace.db.database import as_json
from oloproof.workspace.job_wire import CREDENTIAL_NAME, Credential, Credentials, NewCredential
from oloproof.workspace.jobs.restrictions import PROVIDERS, Destination, refusal
from oloproof.workspace.jobs.settings import read_job_settings
from oloproof.workspace.wire import Done, Principal
from oloproof_runner.atomic_write import atomic_write
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.privacy.file_modes import write_private
from oloproof_runner.settings import config_folder
from oloproof_server.routes import HttpError, answer

_KEY_BYTES, _NONCE_BYTES = 32, 12
# A shorter value would not be masked in what a system sends back.
_VALUE = re.compile(r"[ -~]{6,16384}")
_MOVE_THE_KEY = "Set OLOPROOF_WORKSPACE_KEY_FILE, on the workspace, to a lasting file elsewhere."


class Vault(RouteGroup):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        named = read_job_settings().workspace_key_file
        self._key_file = Path(os.path.realpath(named or config_folder() / "workspace.key"))
        self.revision = secrets.token_hex(8)
        """Changes at each start and after each change. Read it before the values."""

    def routes(self) -> list[WorkspaceRoute]:
        route, one = (
            partial(WorkspaceRoute, roles=ADMINS, project=Access.ALL),
            "/v1/credentials/{name}",
        )
        return [
            route("GET", "/v1/credentials", self.list_credentials, Credentials),
            route("PUT", one, self.set_credential, Credential, NewCredential),
            route("DELETE", one, self.remove_credential, Done, faults={404: "It is not set."}),
        ]

    async def list_credentials(self, request: web.Request, caller: Principal) -> web.Response:
        """List the names and what each is bound to, never a value."""
        rows = self.workspace.db.rows("SELECT record FROM credentials ORDER BY name")
        return answer(Credentials(credentials=[Credential.model_validate_json(r) for (r,) in rows]))

    async def set_credential(self, request: web.Request, caller: Principal) -> web.Response:
        """Store a credential. Its binding changes only together with its value."""
        name, given = request.match_info["name"], await read_model(request, NewCredential)
        if not re.fullmatch(CREDENTIAL_NAME, name):
            raise HttpError(422, "a credential is named like a variable, such as JUDGE_KEY")
        value = given.value.removeprefix("\ufeff").strip()
        if not _VALUE.fullmatch(value):
            raise HttpError(422, "a credential is one line of ASCII, 6 to 16,384 characters")
        usual = [PROVIDERS[name]] if name in PROVIDERS else []
        credential = Credential(
            name=name,
            origins=sorted(set(given.origins or usual)),
            projects=given.projects,
            set_at=datetime.now(UTC),
            set_by=caller.name,
        )
        record, nonce = as_json(credential), secrets.token_bytes(_NONCE_BYTES)
        # The record is authenticated too, so an edit to the database cannot bind it elsewhere.
        sealed = nonce + self._cipher(create=True).encrypt(nonce, value.encode(), record.encode())
        with self.workspace.db.transaction() as tx:
            tx.execute("REPLACE INTO credentials VALUES (?, ?, ?)", [name, record, sealed])
        self.revision = secrets.token_hex(8)
        return answer(credential)

    async def remove_credential(self, request: web.Request, caller: Principal) -> web.Response:
        """Remove a credential. A job that needs it ends at its next report."""
        with self.workspace.db.transaction() as tx:
            query = "DELETE FROM credentials WHERE name = ?"
            if not tx.execute(query, [request.match_info["name"]]).rowcount:
                raise HttpError(404, "no such credential; `oloproof credentials list` has them")
        self.revision = secrets.token_hex(8)
        return answer(Done())

    def release(self, project: str, destinations: Sequence[Destination]) -> dict[str, str]:
        """Return the values that those places are to be sent, or raise ConfigError."""
        values, problems = {}, []
        for name in dict.fromkeys(n for one in destinations for n in (*one.needs, *one.takes)):
            # A job has one set of variables: whatever one place is given, each that reads it gets.
            readers = [one for one in destinations if name in (*one.needs, *one.takes)]
            needed = any(name in one.needs for one in readers)
            found = self._find(name, project)
            if found is None:
                problems += [_unset(name, readers[0])] if needed else []
            elif strangers := list(_unbound(found[0], readers)):
                problems += strangers if needed or len(strangers) < len(readers) else []
            else:
                values[name] = self._unseal(*found)
        if problems:
            raise ConfigError(*problems)
        return values

    def _find(self, name: str, project: str) -> tuple[Credential, str, bytes] | None:
        query = "SELECT record, sealed FROM credentials WHERE name = ?"
        for record, sealed in self.workspace.db.rows(query, name):
            credential = Credential.model_validate_json(record)
            is_ours = credential.projects is None or project in credential.projects
            if is_ours and credential.name == name:
                return credential, record, sealed
        return None

    def _unseal(self, credential: Credential, record: str, sealed: bytes) -> str:
        nonce, secret = sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:]
        try:
            return self._cipher(create=False).decrypt(nonce, secret, record.encode()).decode()
        except (InvalidTag, ValueError, ConfigError):
            message = f"the workspace's key file does not open {credential.name}"
            advice = "Restore the key file, or set the credential again."
            raise ConfigError(refusal("credential_unreadable", message, advice)) from None

    def _cipher(self, *, create: bool) -> AESGCM:
        path = self._key_file
        if path.is_relative_to(os.path.realpath(self.workspace.data)):
            message = "the key would be in the data folder, beside what it protects"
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
            advice = "Restore it, or write one with `openssl rand -hex 32`."
            raise ConfigError(Problem("holds no 64 hex digits", str(path), suggestion=advice))
        return AESGCM(key)


def _create_key(path: Path) -> None:
    """It appears whole and private, and never replaces one that another workspace has made."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError), atomic_write(path, durable=True, overwrite=False) as draft:
        write_private(draft, f"{secrets.token_hex(_KEY_BYTES)}\n".encode())


def _how_to_set(name: str, reader: Destination) -> str:
    return f"An admin runs `oloproof credentials set {name} --stdin --origin {reader.origin}`."


def _unset(name: str, reader: Destination) -> Problem:
    message = f"a job reads no environment, and the project has no credential {name}"
    return refusal("credential_not_set", message, _how_to_set(name, reader), reader.key)


def _unbound(credential: Credential, readers: Sequence[Destination]) -> Iterator[Problem]:
    for one in readers:
        if one.origin not in credential.origins:
            message = f"{credential.name} may not be sent to {one.origin}"
            advice = _how_to_set(credential.name, one)
            yield refusal("credential_not_bound", message, advice, one.key)
