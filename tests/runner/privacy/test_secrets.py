import json

import pytest

from oloproof_runner.privacy.secrets import Secrets


@pytest.mark.parametrize(
    ("secret", "value", "scrubbed"),
    [
        ('pa"ss\\é', {'pa"ss\\é': ['my pa"ss\\é.']}, {"[secret]": ["my [secret]."]}),
        ("123456", {"org": [123456], "n": 2**64 + 1}, {"org": ["[secret]"], "n": 2**64 + 1}),
        ("nearby", ["\nearby"], ["\nearby"]),
        ("v1", "v1", "v1"),
    ],
)
def test_json_loses_its_secrets_and_keeps_its_shape(secret, value, scrubbed):
    secrets = Secrets()
    secrets.add(secret)
    assert json.loads(secrets.scrub_json(json.dumps(value))) == scrubbed


def test_a_secret_that_holds_another_is_masked_whole():
    secrets = Secrets()
    secrets.add("abcdef")
    secrets.add("abcdef-ghijkl")
    assert secrets.excerpt("abcdef-ghijkl \ud83d") == "[secret] \\ud83d"
