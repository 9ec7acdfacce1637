"""The response models that all services share. Clients import this, so it imports no aiohttp."""

from importlib.metadata import version
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
TOKEN_VARIABLE = "OLOPROOF_SERVICE_TOKEN"


class _Message(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class ErrorBody(_Message):
    kind: Literal["configuration", "harness"] = Field(
        description="`configuration`: the request is wrong, exit 2. "
        "`harness`: it could not be done, exit 5."
    )
    message: str


class Health(_Message):
    status: Literal["ok"] = "ok"


class About(_Message):
    service: str
    version: str


def own_version() -> str:
    return version("oloproof-gate")
