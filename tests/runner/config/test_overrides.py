import pytest

from oloproof_runner.config.overrides import with_overrides
from oloproof_runner.config.project import load_config, load_system
from oloproof_runner.errors import ConfigError
from oloproof_runner.settings import Settings
from support.config_files import config_text

SYSTEM = "{name: bot, version: v1, http: {url: 'http://127.0.0.1:9', body: {a: &x {n: 1}, b: *x}}}"


@pytest.fixture
def path(files):
    return files.write("oloproof.yaml", config_text(system=SYSTEM, egress="[raw_inputs]"))


def load(path, *given):
    return load_config(path, with_overrides(Settings(), path, given))


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("0.2", 0.2),
        ("false", False),
        ("null", None),
        ('"2"', "2"),
        ("[1, {a: b}]", [1, {"a": "b"}]),
        ("{{input.q}}", "{{input.q}}"),
        ("Note: a=b #1", "Note: a=b #1"),
        ("", ""),
    ],
)
def test_a_value_replaces_one_place_and_not_its_alias(path, typed, value):
    body = load(path, f"system.http.body.a.n={typed}").system.http.body
    assert body == {"a": {"n": value}, "b": {"n": 1}}


def test_keys_are_created_and_the_last_value_wins(path):
    given = ("budget.tokens=5", "evaluators[0].field=x", "evaluators.0.field=y", "egress=[]")
    config = load(path, *given)
    assert (config.budget.tokens, config.evaluators[0].field, config.egress) == (5, "y", [])


def test_a_baseline_keeps_its_own_system_even_in_the_same_file(path):
    settings = with_overrides(Settings(), path, ["system.version=012e4"])
    assert load_system(path, settings).version == "v1"
    assert load_config(path, settings).system.version == "012e4"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("replicates", "takes KEY=VALUE"),
        ("a..b=canary", "takes KEY=VALUE"),
        ("replicates=many", "replicates: "),
        ("sytem.name=x", "sytem: unknown key"),
        ("evaluators.1.field=x", "is a list of 1"),
        ("project.name=x", "project has no part"),
        ("slices=[a", "not valid YAML"),
        ("system.version=...", "in the place of the dots"),
        ("egress=[raw_outputs]", "can only be narrowed"),
        ("egress.0=raw_outputs", "can only be narrowed"),
        ("egress={ci: [raw_outputs]}", "can only be narrowed"),
    ],
)
def test_a_mistake_names_the_option(path, given, message):
    with pytest.raises(ConfigError, match=f"^--set: .*{message}") as refusal:
        load(path, given)
    assert "canary" not in str(refusal.value)
