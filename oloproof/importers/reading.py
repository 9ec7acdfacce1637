"""Reads one system's results from the files that a user names."""

import glob
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from shlex import quote

from oloproof.importers.case_ids import hide_content_ids
from oloproof.importers.format import ResultFormat
from oloproof.importers.registry import FORMATS
from oloproof.importers.results import Results, Sample, Score, Scorer
from oloproof.importers.source_file import SourceFile
from oloproof_runner.errors import ConfigError, Problem, did_you_mean
from oloproof_runner.settings import Settings

SCORES_FORMAT = "scores"
_MAX_LISTED = 50


@dataclass(frozen=True)
class ResultFile:
    name: str
    format: ResultFormat
    systems: list[Results]


@dataclass(frozen=True)
class Source:
    """One system's results, from one or more files of one format."""

    files: list[str]
    format: ResultFormat
    results: Results

    def error(
        self, message: str, place: str | None = None, advice: str | None = None
    ) -> ConfigError:
        """Return the error for a mistake in the results. No argument may quote content."""
        file = self.files[0] if len(self.files) == 1 else None
        return ConfigError(Problem(message, file, key=place or None, suggestion=advice))


def recognise(file: SourceFile) -> ResultFormat | None:
    """Return the file's format. The scores file comes last, since it has the fewest marks."""
    for one in sorted(FORMATS.values(), key=lambda one: one.name == SCORES_FORMAT):
        with suppress(ConfigError):
            if one.recognises(file):
                return one
    return None


def read_files(
    paths: Sequence[Path], format_name: str | None, settings: Settings
) -> list[ResultFile]:
    """Read each file. A path that names none may be a pattern, such as `reports/*.xml`."""
    if format_name is not None and format_name not in FORMATS:
        advice = did_you_mean(format_name, sorted(FORMATS))
        message = f"there is no format {format_name!r}"
        raise ConfigError(Problem(message, key="--format", suggestion=advice))
    return [_read(SourceFile(path, settings), format_name) for path in expanded(paths)]


def expanded(paths: Sequence[Path]) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        names = [] if os.path.lexists(path) else glob.glob(str(path), recursive=True)  # noqa: PTH207
        found += map(Path, sorted(names) or [str(path)])
    return found


def _read(file: SourceFile, format_name: str | None) -> ResultFile:
    _ = file.data
    found = recognise(file)
    if found is None:
        file.check_syntax()
    chosen = FORMATS[format_name] if format_name else found
    if chosen is None:
        advice = f"The formats are: {', '.join(sorted(FORMATS))}. "
        advice += "With --format NAME, the message says what the file lacks."
        raise file.error("this is not a result file of a known format", advice=advice)
    limit = file.settings.max_imported_results
    # Its rows are so short that a file within the limit on bytes could fill the memory.
    if chosen.name == SCORES_FORMAT and max(map(file.data.count, (b"\n", b"\r"))) > limit + 1:
        advice = "Raise the limit with OLOPROOF_MAX_IMPORTED_RESULTS."
        raise file.error(f"it has more lines than the limit of {limit:,}", advice=advice)
    try:
        systems = chosen.read(file)
    except ConfigError as error:
        if found in (None, chosen):
            raise
        hint = Problem(f"The file is {found.title}. Leave --format out.")
        raise ConfigError(*error.problems, hint) from error
    if not systems:
        raise file.error("the file holds no results")
    if not chosen.hides_content_ids:
        for results in systems:
            hide_content_ids(results.samples)
    return ResultFile(file.name, chosen, systems)


def select(
    files: Sequence[ResultFile], name: str | None, option: str, default: str | None = None
) -> Source:
    """Return the named system's results. `default` is the name for a file that holds several."""
    parts = [
        Source([one.name], one.format, _system_in(one, name, option, default)) for one in files
    ]
    source = parts[0] if len(parts) == 1 else _merged(parts)
    if not source.results.samples:
        raise source.error("the file holds no samples", advice="Run the tool on at least one case.")
    if not source.results.scorers:
        raise source.error("the file holds no scores", advice="Run the tool with a scorer.")
    return source


def _system_in(file: ResultFile, name: str | None, option: str, default: str | None) -> Results:
    by_name = {one.name: one for one in file.systems}
    if name is None and len(by_name) == 1:
        return file.systems[0]
    if (wanted := default if name is None else name) in by_name:
        return by_name[wanted]
    message = f"the file holds {len(by_name):,} systems, which are never pooled"
    if wanted is not None:
        message = f"the file has no system {wanted!r}"
    lines = [f"  {option} {quote(one)}" for one in list(by_name)[:_MAX_LISTED]]
    lines += [f"  and {len(by_name) - _MAX_LISTED:,} more"] * (len(by_name) > _MAX_LISTED)
    if option == "--select" and len(by_name) > 1:
        lines.append("To compare two of them, name the other with --baseline-select.")
    raise ConfigError(Problem(message, file.name, suggestion="\n    ".join(["Name one:", *lines])))


def _merged(parts: list[Source]) -> Source:
    """Join files that each hold a part of one system's suite."""
    first, every = parts[0], [one.results for one in parts]
    scorers = _shared_scorers(parts)
    suites = sorted({one.suite or "" for one in every})
    samples: list[Sample] = []
    for part in parts:
        own = {one.name for one in part.results.scorers}
        # A file that has no scorer at all may have failed before it could name one.
        others = {name: Score(skipped=True) for name in scorers if own and name not in own}
        prefix = f"{part.results.suite}/" if len(suites) > 1 and part.results.suite else ""
        samples += (
            replace(
                one,
                id=prefix + one.id,
                place=", ".join(filter(None, (part.files[0], one.place))),
                scores=others | one.scores,
            )
            for one in part.results.samples
        )
    n_absent = sum(
        max((one.n_planned_cases or 0) - len({sample.id for sample in one.samples}), 0)
        for one in every
    )
    results = replace(
        first.results,
        name=min(one.name for one in every),
        suite=", ".join(suites) or None,
        source_id=" ".join(sorted(one.source_id for one in every if one.source_id)) or None,
        scorers=list(scorers.values()),
        samples=samples,
        n_planned_cases=len({one.id for one in samples}) + n_absent,
        n_planned_replicates=max(one.n_planned_replicates or 1 for one in every),
        is_finished=all(one.is_finished for one in every),
        unfinished_reason=next(filter(None, (one.unfinished_reason for one in every)), None),
        selection=next((one.selection for one in every if one.selection), None),
        may_have_stopped=any(one.may_have_stopped for one in every),
        notes=list(dict.fromkeys(note for one in every for note in one.notes)),
    )
    return Source([one.files[0] for one in parts], first.format, results)


def _shared_scorers(parts: list[Source]) -> dict[str, Scorer]:
    first, scorers = parts[0], dict[str, Scorer]()
    for part in parts:
        if (part.format, part.results.system) != (first.format, first.results.system):
            message = f"it has another format or system than {first.files[0]}"
            advice = "Several files must be parts of one run. To compare two, use --baseline-from."
            raise part.error(message, advice=advice)
        for scorer in part.results.scorers:
            known = scorers.setdefault(scorer.name, replace(scorer, stated=None))
            known.range = known.range or scorer.range
            if known != replace(scorer, stated=None, range=scorer.range or known.range):
                message = f"an earlier file defines the scorer {scorer.name!r} differently"
                raise part.error(message, advice="Gate each file by itself.")
    return scorers


def refuse_result_file(path: Path, settings: Settings, *others: Problem) -> None:
    """Raise ConfigError with the command that reads a result file, if the path names one."""
    found = recognise(SourceFile(path, settings)) if os.path.isfile(path) else None  # noqa: PTH113
    if found is None:
        return
    name = SourceFile(path, settings).name
    advice = (
        f"Gate it as it is: oloproof gate --from {quote(name)} --policy release.yaml\n"
        "    A baseline's file goes after --baseline-from. "
        f"For its metrics alone: oloproof import {quote(name)}"
    )
    # A dataset with a mistake can look like a scores file.
    is_sure = found.name != SCORES_FORMAT
    message = f"this {'is' if is_sure else 'may be'} {found.title}, which holds finished results"
    raise ConfigError(*(() if is_sure else others), Problem(message, name, suggestion=advice))
