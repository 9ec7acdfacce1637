from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Base of every file and wire model: immutable, finite, and closed to unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        # Most commands use few models, and building them all is a large part of start-up.
        defer_build=True,
    )
