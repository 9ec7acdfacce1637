"""The docs and the JSON Schemas say what the models say."""

import json
import re
from typing import Literal, get_args, get_origin

import pytest
import yaml
from jsonschema import Draft202012Validator
from pydantic_core import to_jsonable_python

from oloproof_runner.config import unsupported
from oloproof_runner.config.metrics import METRIC_TYPES, Metric
from oloproof_runner.config.policy import PolicyFile
from oloproof_runner.config.schemas import schema_files
from oloproof_runner.config.suite_config import SuiteConfig
from oloproof_runner.config.validation import alternatives, keys_of, models_among
from oloproof_runner.dataset.keys import ROW_KEYS
from oloproof_runner.egress import Egress
from support.paths import ROOT


def page(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def example(name, language):
    return re.search(f"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def table(name, heading):
    """Map the first cell of each row under a heading to its other cells."""
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^#|\Z)", page(name), re.M | re.S)
    assert section, f"docs/{name} needs a section {heading}"
    rows = re.findall(r"^\| `(\w+)` \| (.*) \|$", section[1], re.M)
    return {key: cells.split(" | ") for key, cells in rows}


def sections(model, path=""):
    yield f"`{path}`" if path else "Top level", model
    for key, annotation in keys_of(model).items():
        types = alternatives(annotation)
        items = [t for a in types if get_origin(a) is list for t in alternatives(get_args(a)[0])]
        for nested in models_among(types + items):
            if key == "rate_limit" and path != "system":
                continue  # The same section, which is documented once.
            yield from sections(nested, f"{path}.{key}".lstrip("."))


SECTIONS = [
    *(("configuration.md", *section) for section in sections(SuiteConfig)),
    *(("configuration.md", f"`type: {name}`", model) for name, model in METRIC_TYPES.items()),
    *(("policy.md", *section) for section in sections(PolicyFile)),
]


@pytest.mark.parametrize(("name", "heading", "model"), SECTIONS, ids=[s[1] for s in SECTIONS])
def test_every_key_is_documented_with_its_default_and_choices(name, heading, model):
    rows = table(name, heading)
    shared = Metric.model_fields if model in METRIC_TYPES.values() else {}
    fields = {f.alias or key: f for key, f in model.model_fields.items() if key not in shared}
    assert rows.keys() == fields.keys()
    for key, field in fields.items():
        default = rows[key][0]
        if field.is_required():
            assert default == "required", key
        elif field.default is None:
            assert default == "unset", key
        elif field.default_factory is None:
            assert yaml.safe_load(default.strip("`")) == to_jsonable_python(field.default), key
        for option in (field.annotation, *get_args(field.annotation)):
            choices = get_args(option) if get_origin(option) is Literal else ()
            assert [c for c in choices if f"`{c}`".lower() not in str(rows[key]).lower()] == []


def test_row_keys_and_egress_categories_are_documented():
    assert table("datasets.md", "A row").keys() == set(ROW_KEYS)
    assert table("configuration.md", "Categories of content").keys() == set(Egress)


def test_what_is_unsupported_is_documented():
    names = [*unsupported.TYPES, *(key for keys in unsupported.KEYS.values() for key in keys)]
    text = page("configuration.md") + page("policy.md")
    assert [name for name in names if f"`{name}`" not in text] == []


def test_the_examples_make_one_project(files):
    config, policy = example("configuration.md", "yaml"), example("policy.md", "yaml")
    loaded = files.load(config=config, policy=policy, rows=example("datasets.md", "jsonl"))
    assert (len(loaded.cases), len(loaded.policy.rules), loaded.warnings) == (2, 4, [])
    rows = example("datasets.md", "csv")
    config = config.replace("cases.jsonl", "cases.csv")
    from_csv = files.load(config=config, dataset="cases.csv", rows=rows).cases
    assert [(c.id, c.input, c.expected, c.metadata) for c in from_csv] == [
        (c.id, c.input, c.expected, c.metadata) for c in loaded.cases
    ]


def test_the_schemas_are_current():
    saved = {path.name: path.read_text(encoding="utf-8") for path in ROOT.glob("schemas/*.json")}
    stale = [name for name, text in schema_files().items() if saved.get(name) != text]
    assert stale == [], "run: python -m oloproof_runner.config.schemas"


@pytest.mark.parametrize(
    ("stem", "name", "right", "wrong"),
    [
        ("oloproof", "configuration.md", "field:", "feild:"),
        ("oloproof", "configuration.md", "exact_match", "exactmatch"),
        ("oloproof", "configuration.md", "0.95", "95"),
        ("oloproof", "configuration.md", "output_path", "output"),
        ("release", "policy.md", "min:", "minimum:"),
        ("release", "policy.md", "FAIL", "fail"),
    ],
)
def test_a_schema_accepts_the_example_and_finds_a_mistake(stem, name, right, wrong):
    schema = json.loads(schema_files()[f"{stem}.schema.json"])
    Draft202012Validator.check_schema(schema)
    validator, text = Draft202012Validator(schema), example(name, "yaml")
    assert validator.is_valid(yaml.safe_load(text))
    assert len(list(validator.iter_errors(yaml.safe_load(text.replace(right, wrong))))) == 1
