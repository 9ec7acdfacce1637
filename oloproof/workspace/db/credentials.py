"""The `credentials` table. `jobs/vault.py` encrypts and decrypts the values."""

from typing import NamedTuple

from oloproof.workspace.db.database import WorkspaceDatabase
from oloproof.workspace.errors import NotFoundError
from oloproof.workspace.job_wire import Credential


class EncryptedCredential(NamedTuple):
    record: str
    """The `Credential` as JSON. The encryption authenticates this exact text."""
    ciphertext: bytes

    @property
    def credential(self) -> Credential:
        return Credential.model_validate_json(self.record)


class CredentialTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def all(self) -> list[Credential]:
        rows = self._db.rows("SELECT record FROM credentials ORDER BY name")
        return [Credential.model_validate_json(record) for (record,) in rows]

    def get(self, name: str) -> EncryptedCredential | None:
        rows = self._db.rows("SELECT record, sealed FROM credentials WHERE name = ?", name)
        return EncryptedCredential(*rows[0]) if rows else None

    def save(self, name: str, encrypted: EncryptedCredential) -> None:
        with self._db.transaction() as tx:
            tx.execute("REPLACE INTO credentials VALUES (?, ?, ?)", [name, *encrypted])

    def delete(self, name: str) -> None:
        with self._db.transaction() as tx:
            if not tx.execute("DELETE FROM credentials WHERE name = ?", [name]).rowcount:
                raise NotFoundError(
                    "no such credential; to see their names, run: oloproof credentials list"
                )
