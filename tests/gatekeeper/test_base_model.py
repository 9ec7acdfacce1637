from pydantic import Field, create_model

from oloproof_gatekeeper.base_model import Model


class Parent(Model):
    inherited: int
    """From the parent."""


class Child(Parent):
    plain: int
    renamed: int = Field(alias="other")
    """Over
    two lines."""
    described: int = Field(description="Its own.")
    """Not this."""


def descriptions(model):
    properties = model.model_json_schema()["properties"]
    return {key: one.get("description") for key, one in properties.items()}


def test_a_fields_docstring_describes_it_in_the_schema():
    assert descriptions(Child) == {
        "inherited": "From the parent.",
        "plain": None,
        "other": "Over\ntwo lines.",
        "described": "Its own.",
    }


def test_a_model_with_no_source_has_a_schema_too():
    made = create_model("Made", __base__=Parent, more=(int, ...))
    assert descriptions(made) == {"inherited": "From the parent.", "more": None}
