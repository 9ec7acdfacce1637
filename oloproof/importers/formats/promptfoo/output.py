"""Splits promptfoo's rows by prompt and provider, and finds the tests that they lack."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from oloproof.importers.case_ids import content_id, number_repeats
from oloproof.importers.formats.promptfoo.cases import add_descriptions, expected_of, read_sample
from oloproof.importers.formats.promptfoo.grading import Metrics
from oloproof.importers.formats.promptfoo.models import Column, Row, Test
from oloproof.importers.results import Results
from oloproof.importers.source_file import SourceFile

_NAME = re.compile(r"\w[\w.:/@-]{0,63}")
_UNCHECKED = "No test shows an assertion, so `pass` may only mean that the provider answered."


@dataclass
class _Output:
    rows: dict[str, Row]
    """By their place."""
    columns: list[Column] = field(default_factory=list)
    config: dict[str, Any] = field(default_factory=dict)
    tests: list[Test] = field(default_factory=list)
    """Those that the config holds, rather than names the file of."""
    defaults: list[Test] = field(default_factory=list)
    repeat: int | None = None
    id: str | None = None

    @cached_property
    def n_numbered(self) -> int:
        """How many rows each system should have, unless tests choose their systems."""
        rows = self.rows.values()
        if any(
            row.test_case and (row.test_case.providers or row.test_case.prompts) for row in rows
        ):
            return 0
        return max(-1 if row.test_idx is None else row.test_idx for row in rows) + 1


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _summary(file: SourceFile) -> Any:
    """Older versions write the summary alone, with no config around it."""
    inner = _at(file.document, "results")
    return inner if isinstance(inner, dict) else file.document


def recognises(file: SourceFile) -> bool:
    summary = _summary(file)
    if isinstance(_at(summary, "results"), list) and _at(summary, "stats", "successes") is not None:
        return True
    return {"success", "prompt", "promptIdx"} <= file.first_row.keys()


def read(file: SourceFile) -> list[Results]:
    output = _load(file)
    if not output.rows:
        raise file.error("the file holds no result")
    groups = _by_system(file, output)
    names = _names(groups)
    systems = [
        _results(file, output, name, column, rows)
        for name, (column, rows) in zip(names, groups, strict=True)
    ]
    _mark_absent_tests(output, systems)
    return systems


def _mark_absent_tests(output: _Output, systems: list[Results]) -> None:
    """The file names no filter, but its config still lists the tests that did not run."""
    samples = [sample for system in systems for sample in system.samples]
    n_run, n_configured = len({sample.id for sample in samples}), _n_configured(output)
    if n_run >= n_configured:
        return
    first = {content_id(test.vars) for test in output.tests[:n_run]}
    has_stopped = first == {content_id(sample.input) for sample in samples}
    for system in systems:
        if has_stopped:
            system.is_finished, system.n_planned_cases = False, n_configured
            system.unfinished_reason = "it holds only the first of its config's tests"
        else:
            system.selection = "it holds only some of its config's tests, as after --filter-failing"


def _load(file: SourceFile) -> _Output:
    summary = _summary(file)
    if not isinstance(rows := _at(summary, "results"), list):
        return _Output({place: file.parse(Row, row, place) for place, row in file.rows()})
    if summary.get("version") not in (None, 1, 2, 3):
        raise file.error("only versions 1 to 3 of promptfoo's output can be read", "version")
    config = _at(file.document, "config")
    columns = _list(summary.get("prompts") or _at(summary, "table", "head", "prompts"))
    repeat = _at(file.document, "runtimeOptions", "repeat")

    def tests(values: list[Any], place: str) -> list[Test]:
        return [file.parse(Test, one, place) for one in values if isinstance(one, dict)]

    return _Output(
        rows={f"results.{n}": file.parse(Row, row, f"results.{n}") for n, row in enumerate(rows)},
        columns=[
            file.parse(Column, {"label": one} if isinstance(one, str) else one, f"prompts.{n}")
            for n, one in enumerate(columns)
        ],
        config=config if isinstance(config, dict) else {},
        tests=tests(_list(_at(config, "tests")), "config.tests"),
        defaults=tests([_at(config, "defaultTest")], "config.defaultTest"),
        repeat=repeat if isinstance(repeat, int) and repeat > 1 else None,
        id=str(_at(file.document, "evalId") or "") or None,
    )


def _by_system(file: SourceFile, output: _Output) -> list[tuple[Column, dict[str, Row]]]:
    """Return each column of promptfoo's table, in its order, with its rows."""
    positions = _positions(file, output)
    groups: dict[int, dict[str, Row]] = defaultdict(dict)
    for place, row in output.rows.items():
        groups[positions[_key(row)] if row.prompt_idx is None else row.prompt_idx][place] = row
    found = []
    for index, rows in sorted(groups.items()):
        row = next(iter(rows.values()))
        column = output.columns[index] if 0 <= index < len(output.columns) else None
        if column is None:
            # A row's `raw` has its variables filled in, and a default label is the template.
            label = row.prompt.label
            column = Column(label=label, raw=label if label in row.prompt.raw else "")
        column.label = column.label.removeprefix(f"[{row.provider.id}] ")
        column.provider = column.provider or row.provider.label or row.provider.id
        found.append((column, rows))
    return found


def _key(row: Row) -> tuple[str, str]:
    return row.provider.label or row.provider.id, row.prompt.label


def _positions(file: SourceFile, output: _Output) -> dict[tuple[str, str], int]:
    """Return the column of rows that do not number theirs. They come in the order they finished."""
    keys = sorted({_key(row) for row in output.rows.values() if row.prompt_idx is None})
    columns = {(one.provider or "", one.label): n for n, one in enumerate(output.columns)}
    if keys and len(columns) < len(output.columns):
        message = "two providers or prompts share a name, so their results are mixed"
        raise file.error(message, advice="Give each one a `label`, and run it again.")
    positions = {}
    for unknown, (provider, label) in enumerate(keys, len(columns)):
        # The oldest versions name no provider, or put it in the label if there are several.
        names = [(provider, label), ("", f"[{provider}] {label}"), ("", label)]
        positions[provider, label] = next(
            (columns.pop(name) for name in names if name in columns), unknown
        )
    return positions


def _names(groups: list[tuple[Column, dict[str, Row]]]) -> list[str]:
    """Return `provider/prompt`, with a number for a label that may be content or an address."""
    prompts: dict[str, int] = {}
    providers: dict[str, int] = {}
    seen: Counter[str] = Counter()
    names = []
    for column, rows in groups:
        prompt, provider = column.label, column.provider or ""
        prompt_number = prompts.setdefault(prompt, len(prompts) + 1)
        provider_number = providers.setdefault(provider, len(providers) + 1)
        if not _is_name(prompt) or prompt == column.raw:
            prompt = f"prompt-{prompt_number}"
        if provider == next(iter(rows.values())).provider.label:
            provider = provider.replace(" ", "-")
        elif provider.startswith("file://"):
            provider = provider.rpartition("/")[2]
        if not _is_name(provider):
            provider = f"provider-{provider_number}"
        seen[name := f"{provider}/{prompt}"] += 1
        names.append(name if seen[name] == 1 else f"{name}+{seen[name]}")
    return names


def _results(
    file: SourceFile, output: _Output, name: str, column: Column, rows: dict[str, Row]
) -> Results:
    metrics = Metrics(list(rows.values()), output.defaults + output.tests)
    ordered = sorted(rows.items(), key=lambda item: item[1].test_idx or 0)
    samples = [read_sample(row, place, metrics) for place, row in ordered]
    repeat = output.repeat or max(row.repeat_index or 0 for row in rows.values()) + 1
    add_descriptions(samples)
    number_repeats(samples, repeat if repeat > 1 else None)
    scorers = metrics.scorers()
    for scorer in scorers:
        # A rubric can ask for another scale.
        if not all(0 <= (sample.scores[scorer.name].value or 0) <= 1 for sample in samples):
            scorer.range = None
    n_passed, n_stated = sum(row.success for row in rows.values()), 0
    if totals := column.metrics:
        n_stated = totals.test_pass_count + totals.test_fail_count + totals.test_error_count
        if n_stated == len(rows) and totals.test_pass_count != n_passed:
            message = f"{name} states {totals.test_pass_count} passes, and its rows hold {n_passed}"
            raise file.error(message, advice="Use the file as promptfoo wrote it.")
        scorers[0].stated = totals.test_pass_count / n_stated if n_stated else None
    n_absent = max(n_stated, output.n_numbered) - len(rows)
    n_replicates = max(sample.replicate for sample in samples) + 1
    n_cases = math.ceil((len(rows) + n_absent) / n_replicates)
    return Results(
        name=name,
        system=_system(output, column),
        source_id=output.id,
        scorers=scorers,
        samples=samples,
        n_planned_cases=max(n_cases, len({one.id for one in samples})) if n_absent > 0 else None,
        n_planned_replicates=repeat if repeat > 1 else None,
        is_finished=n_absent <= 0,
        unfinished_reason="the file counts results that it does not hold" if n_absent > 0 else None,
        notes=[] if metrics.has_assertions else [_UNCHECKED],
    )


def _system(output: _Output, column: Column) -> dict[str, Any]:
    """Of a provider's settings only numbers are kept: text may be a key or an address."""
    provider, settings = column.provider or "", {}
    for one in _list(output.config.get("providers")):
        config = _at(one, "config")
        if provider == (_at(one, "label") or _at(one, "id")) and isinstance(config, dict):
            settings = {key: n for key, n in config.items() if isinstance(n, int | float)}
    return {
        "provider": provider if _is_name(provider) else content_id(provider),
        "prompt": column.raw or column.label,
        "settings": settings,
    }


def _is_name(text: str) -> bool:
    return _NAME.fullmatch(text) is not None and "://" not in text


def _n_configured(output: _Output) -> int:
    """Return the least number of cases that the config makes."""
    kept_whole = {
        key
        for row in output.rows.values()
        for key, value in (row.vars or {}).items()
        if isinstance(value, list)
    }
    # Tests that are alike are read as repeats of one case.
    distinct = {content_id(test.vars, expected_of(test)): test for test in output.tests}
    if not any(row.test_case for row in output.rows.values()):
        distinct = {content_id(test.vars): test for test in output.tests}
    return sum(
        math.prod(
            len(set(map(str, value)))
            for key, value in (test.vars.items() if isinstance(test.vars, dict) else ())
            if isinstance(value, list) and value and key not in kept_whole
        )
        for test in distinct.values()
    )
