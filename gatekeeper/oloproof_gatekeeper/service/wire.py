"""What every service says. Clients import this, so it imports no server."""

from importlib.metadata import version
from typing import Literal

from oloproof_gatekeeper.model import Model

JSON = "application/json"
JSON_LINES = "application/x-ndjson"
TOKEN_VARIABLE = "OLOPROOF_SERVICE_TOKEN"


class Fault(Model):
    kind: Literal["configuration", "harness"]
    """`configuration`: the request is wrong, exit 2. `harness`: it could not be done, exit 5."""
    message: str


class Health(Model):
    status: Literal["ok"] = "ok"


class About(Model):
    service: str
    version: str


def own_version() -> str:
    return version("oloproof-gate")
