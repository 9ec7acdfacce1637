"""The operator's settings for jobs and credentials."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from oloproof.workspace.origins import as_origin
from oloproof_runner.errors import ConfigError, Problem


class JobSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OLOPROOF_", env_ignore_empty=True, frozen=True)

    workspace_allowed_urls: Annotated[frozenset[str], NoDecode] = frozenset()
    workspace_max_job_cases: NonNegativeInt = 100_000
    workspace_max_concurrent_jobs: NonNegativeInt = 8
    workspace_max_monthly_usd: NonNegativeFloat | None = Field(default=None, allow_inf_nan=False)
    workspace_max_job_concurrency: int = Field(default=400, ge=1, le=4000)
    workspace_jobs_use_proxy: bool = False
    workspace_key_file: Path | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: str = "oloproof-jobs"
    temporal_api_key: SecretStr | None = None
    temporal_tls: bool = False
    temporal_heartbeat_timeout_s: float = Field(default=20, ge=2, le=3600)

    @field_validator("workspace_allowed_urls", mode="before")
    @classmethod
    def _lists_origins(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return {as_origin(entry) for entry in given.split(",") if entry.strip()}


def read_job_settings() -> JobSettings:
    try:
        return JobSettings()
    except ValidationError as error:
        problems = [
            Problem(
                one["msg"].removeprefix("Value error, "), key=f"OLOPROOF_{one['loc'][0]}".upper()
            )
            for one in error.errors()
        ]
        raise ConfigError(*problems) from None
