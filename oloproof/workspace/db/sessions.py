"""The `sessions` table: browsers that are signed in. Only the hash of each cookie is stored."""

import hashlib
import secrets
import time

from oloproof.workspace.db.database import WorkspaceDatabase

SESSION_LIFETIME_S = 12 * 3600


class SessionTable:
    def __init__(self, db: WorkspaceDatabase) -> None:
        self._db = db

    def token_id(self, cookie: str) -> str | None:
        """Return the id of the token that the session was started with, unless it has expired."""
        query = "SELECT token_id FROM sessions WHERE hash = ? AND expires_at > ?"
        rows = self._db.rows(query, _hash(cookie), time.time())
        return rows[0][0] if rows else None

    def start(self, token_id: str, old_cookie: str) -> str:
        """Return a new session's cookie. The old session and all expired ones are deleted."""
        cookie, now = secrets.token_urlsafe(32), time.time()
        with self._db.transaction() as tx:
            query = "DELETE FROM sessions WHERE expires_at <= ? OR hash = ?"
            tx.execute(query, [now, _hash(old_cookie)])
            row = _hash(cookie), token_id, now + SESSION_LIFETIME_S
            tx.execute("INSERT INTO sessions VALUES (?, ?, ?)", row)
        return cookie

    def end(self, cookie: str) -> None:
        with self._db.transaction() as tx:
            tx.execute("DELETE FROM sessions WHERE hash = ?", [_hash(cookie)])


def _hash(cookie: str) -> str:
    return hashlib.sha256(cookie.encode(errors="replace")).hexdigest()
