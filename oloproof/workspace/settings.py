"""The `OLOPROOF_WORKSPACE_*` environment variables."""

from pydantic import SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from oloproof.workspace.wire import clean_token
from oloproof_runner.errors import ConfigError, Problem

_PREFIX = "OLOPROOF_WORKSPACE_"


class WorkspaceSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=_PREFIX, env_ignore_empty=True, frozen=True)

    admin_token: SecretStr

    @field_validator("admin_token")
    @classmethod
    def _clean(cls, token: SecretStr) -> SecretStr:
        return SecretStr(clean_token(token.get_secret_value()))


def read_workspace_settings() -> WorkspaceSettings:
    try:
        return WorkspaceSettings()
    except ValidationError as error:
        problems = [
            Problem(
                "is not set" if detail["type"] == "missing" else detail["msg"],
                key=f"{_PREFIX}{detail['loc'][0]}".upper(),
                suggestion="Set it to a long random string."
                if detail["type"] == "missing"
                else None,
            )
            for detail in error.errors()
        ]
        # The original error would show the secret.
        raise ConfigError(*problems) from None
