"""The tokens of one OAuth2 client, shared by a process's runs and batches that have its secret.

A server may keep only a client's newest token, and a system may echo one that another run sent.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache

from oloproof_runner.runtime.environment import Environment
from oloproof_runner.systems.http.auth_options import AuthConfig
from oloproof_runner.values import jsontext

_MAX_TOKENS = 100


@dataclass(eq=False)
class SharedToken:
    value: str = field(repr=False)
    refresh_at: float
    was_accepted: bool = False


class SharedTokens:
    def __init__(self) -> None:
        self.newest: SharedToken | None = None
        """None once no run is open, so that a later one gets the client's current rights."""
        self.values: deque[str] = deque(maxlen=_MAX_TOKENS)
        self._runs: set[object] = set()

    def add(self, token: SharedToken) -> None:
        self.values.append(token.value)
        self.newest = token

    def join(self, environment: Environment) -> None:
        self._runs.add(run := object())
        environment.resources.callback(self._leave, run)

    def _leave(self, run: object) -> None:
        self._runs.discard(run)
        if not self._runs:
            self.newest = None


def shared_tokens(config: AuthConfig, environment: Environment) -> SharedTokens:
    """Return the client's tokens. A command's are not shared, since any file may affect them."""
    if config.oauth2 is None:
        return SharedTokens()
    values = [environment.variables[name] for name in config.oauth2.variables()]
    tokens = _of_client(jsontext.digest([config.oauth2.model_dump(), ascii(values)]))
    tokens.join(environment)
    return tokens


@lru_cache(maxsize=256)
def _of_client(_digest: str) -> SharedTokens:
    return SharedTokens()
