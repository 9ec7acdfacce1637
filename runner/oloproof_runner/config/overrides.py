"""`--set KEY=VALUE`: changes a config's values after it is read and before it is checked."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

from oloproof_runner.config.document import ConfigDocument
from oloproof_runner.config.template_keys import is_version
from oloproof_runner.config.yaml_reader import parse_yaml, read_yaml
from oloproof_runner.egress import EgressMap
from oloproof_runner.errors import ConfigError, Problem
from oloproof_runner.settings import Override, Settings
from oloproof_runner.values import jsontext

OPTION = "--set"
_HOW_IT_RUNS = ("concurrency", "budget", "egress", "env_file")
_KEY = re.compile(r"[\w-]+(\.[\w-]+|\[[0-9]{1,9}\])*")
# Anything else is text as it is typed, so that a `: ` or a ` #` in a prompt needs no quotes.
_YAML_VALUE = re.compile(r"[\w.+-]*\w|(\[|\{(?![{%])|[\"']).*", re.DOTALL)


def with_overrides(settings: Settings, config_path: Path, given: Sequence[str]) -> Settings:
    """Return settings under which this config is read with the overrides, or raise ConfigError."""
    if not given:
        return settings
    overrides = [_parse(one, settings) for one in given]
    if (written := read_yaml(config_path, settings, [])) and isinstance(written.value, dict):
        _require_no_wider_egress(written, reduce(ConfigDocument.with_override, overrides, written))
    return settings.with_overrides(config_path, overrides)


def _parse(given: str, settings: Settings) -> Override:
    key, has_value, text = given.partition("=")
    # The text is not quoted, since it may hold a key.
    if (
        not (has_value and _KEY.fullmatch(key))
        or key.count(".") + key.count("[") >= settings.max_depth
    ):
        advice = "Write it like --set system.version=v2 or --set evaluators.0.model=gpt-5-mini."
        raise ConfigError(Problem("takes KEY=VALUE", OPTION, suggestion=advice))
    where = tuple(
        int(one) if re.fullmatch("[0-9]{1,9}", one) else one for one in re.findall(r"[\w-]+", key)
    )
    if text == "...":
        raise ConfigError(Problem("write the value in the place of the dots", OPTION, None, key))
    if jsontext.storable(text) != text:
        raise ConfigError(Problem("the value is not UTF-8 text", OPTION, None, key))
    # A commit's hash may be all digits.
    if not _YAML_VALUE.fullmatch(text) or (is_version(where) and text[0].isdigit()):
        return Override(where, text, text)
    problems: list[Problem] = []
    document = parse_yaml(text, OPTION, settings, problems)
    if problems or document is None:
        raise ConfigError(*(replace(one, line=None, key=key) for one in problems))
    return Override(where, document.value, text)


def _require_no_wider_egress(*documents: ConfigDocument) -> None:
    written, given = (EgressMap.read(one.value.get("egress")) for one in documents)
    if given & written != given:
        advice = "Add the category to `egress:` in the config, where a reviewer sees it."
        raise ConfigError(Problem("can only be narrowed", OPTION, None, "egress", advice))


def overridden_keys(settings: Settings, config_path: Path) -> list[str]:
    """Return the keys that are set, cut above any name that the user chose, for a report."""
    places = (one.where for one in settings.overrides_of(config_path))
    cut = (where[: 2 if where[1:2] == ("config",) else 3] for where in places)
    return list(dict.fromkeys(".".join(map(str, where)) for where in cut))


def changes_what_is_tested(document: ConfigDocument) -> bool:
    """Whether an override makes a run one that the config as it is written would not give."""
    return any(where[0] not in _HOW_IT_RUNS for where in document.overridden)
