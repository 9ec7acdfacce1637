"""The `pricing:` section."""

from pydantic import Field

from oloproof_gatekeeper.base_model import Model


class Price(Model):
    """Dollars per million tokens of a judge's model."""

    model: str
    input_per_mtok: float = Field(ge=0)
    output_per_mtok: float = Field(ge=0)
