"""The operator's settings for jobs and credentials."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.net.urls import as_origin


class JobSettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="OLOPROOF_", env_ignore_empty=True, frozen=True)

    workspace_allowed_urls: Annotated[frozenset[str], NoDecode] = frozenset()
    workspace_max_job_concurrency: int = Field(default=400, ge=1, le=4000)
    workspace_jobs_use_proxy: bool = False
    workspace_key_file: Path | None = None
    worker_token: SecretStr | None = None
    temporal_address: str | None = None
    temporal_namespace: str = "default"
    temporal_task_queue: str = "oloproof-jobs"
    temporal_api_key: SecretStr | None = None
    temporal_tls: bool = False
    temporal_heartbeat_timeout_s: float = Field(default=20, ge=2, le=3600)

    @field_validator("workspace_allowed_urls", mode="before")
    @classmethod
    def _parse_origins(cls, given: Any) -> Any:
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


def require_temporalio() -> None:
    if find_spec("temporalio") is None:
        advice = "Install oloproof-gate with its `temporal` extra, or use the Docker image."
        raise ConfigError(Problem("Temporal's library is not installed", suggestion=advice))
