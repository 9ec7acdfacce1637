"""The `concurrency:` section."""

from pydantic import Field

from oloproof_gatekeeper.base_model import Model


class Concurrency(Model):
    """The maximum number of concurrent calls."""

    system: int = Field(default=8, ge=1)
    judge: int = Field(default=4, ge=1)
