"""The `OLOPROOF_*` environment variables."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    PrivateAttr,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof_runner.errors import ConfigError, Problem

MIB = 1024 * 1024
WORKSPACE_TOKEN_VARIABLE = "OLOPROOF_WORKSPACE_TOKEN"
_OWN_TOKENS = ("OLOPROOF_SERVICE_TOKEN", WORKSPACE_TOKEN_VARIABLE)


class Override(NamedTuple):
    """One `--set KEY=VALUE`."""

    where: tuple[str | int, ...]
    value: Any
    typed: str


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OLOPROOF_", env_ignore_empty=True, frozen=True)

    home: Path | None = None
    runner_key: Path | None = Field(default=None, repr=False)
    max_row_bytes: PositiveInt = 16 * MIB
    # Much deeper values would reach Python's recursion limit.
    max_depth: int = Field(default=100, gt=0, le=400)
    max_calls: PositiveInt = 10_000_000
    max_config_bytes: PositiveInt = MIB
    max_response_bytes: PositiveInt = 32 * MIB
    max_bundle_bytes: PositiveInt = 4096 * MIB
    max_file_bytes: PositiveInt = 512 * MIB
    # Imported results are held in memory, at about 3 KB each.
    max_imported_results: PositiveInt = 1_000_000
    evaluator_timeout_s: PositiveFloat = 60
    import_timeout_s: PositiveFloat = 600
    retry_backoff_s: PositiveFloat = 0.25
    service_token: SecretStr | None = None
    service_timeout_s: float = Field(default=300, gt=0, le=1e6)
    max_request_bytes: PositiveInt = 256 * MIB
    max_service_runs: PositiveInt = 32
    drain_s: float = Field(default=5, ge=0, le=1e6)

    # Not a field, since no variable may set it.
    _overrides: dict[Path, Sequence[Override]] = PrivateAttr(default_factory=dict)

    def with_overrides(self, config_path: Path, overrides: Sequence[Override]) -> Self:
        """Return settings under which every reader of that file sees these values in it."""
        copy = self.model_copy()
        copy._overrides = {config_path.resolve(): overrides} if overrides else {}
        return copy

    def overrides_of(self, path: Path) -> Sequence[Override]:
        return self._overrides.get(path.resolve(), ()) if self._overrides else ()

    @field_validator("service_token")
    @classmethod
    def _check_token(cls, token: SecretStr | None) -> SecretStr | None:
        if token is None:
            return None
        # A secret that was read from a file often ends in a line break.
        text = token.get_secret_value().strip()
        if not (text and text.isascii() and text.isprintable()):
            raise ValueError("write the token on one line, in ASCII")
        return SecretStr(text)


def without_own_tokens(environ: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for a process that runs the user's code."""
    return {name: value for name, value in environ.items() if name not in _OWN_TOKENS}


def config_folder() -> Path:
    """Return this user's config folder, which holds their tokens."""
    configured = Path(os.environ.get("XDG_CONFIG_HOME", ""))
    # A relative one would put a token in whichever repository the command ran in.
    return (configured if configured.is_absolute() else Path.home() / ".config") / "oloproof"


def read_settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        problems = [
            Problem(detail["msg"], key=f"OLOPROOF_{detail['loc'][0]}".upper())
            for detail in error.errors()
        ]
        raise ConfigError(*problems) from error
