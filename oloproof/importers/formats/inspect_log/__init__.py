"""Inspect AI's logs: `.eval`, which is a zip archive with a member for each sample, and `.json`."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from oloproof.importers.case_ids import content_id
from oloproof.importers.format import ResultFormat
from oloproof.importers.formats.inspect_log.models import Header, Reduction, Spec
from oloproof.importers.formats.inspect_log.samples import read_sample
from oloproof.importers.formats.inspect_log.scores import ScoreTable, metric_options
from oloproof.importers.results import Results, Sample
from oloproof.importers.source_file import SourceFile
from oloproof.importers.verdicts import infer_verdicts
from oloproof_runner.values.jsontext import is_field_name

# The first is written last, so the log of a run that was killed has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_NEWEST_VERSION = 2
_USUAL_METRIC = re.compile(r"accuracy|mean|var|std|\w*stderr|bootstrap_std")


def _recognises(file: SourceFile) -> bool:
    if file.is_archive:
        return any(name in file.members for name in _HEADERS)
    spec = file.document.get("eval") if isinstance(file.document, dict) else None
    return isinstance(spec, dict) and {"task", "model", "dataset"} <= spec.keys()


def _header(file: SourceFile) -> Header:
    name = next((name for name in _HEADERS if name in file.members), None)
    if file.is_archive and name is None:
        raise file.error("the archive has no header.json, so it is not an Inspect AI log")
    header = file.parse(Header, file.member(name) if name else file.document, name)
    if header.version > _NEWEST_VERSION:
        message = (
            f"the log's version is {header.version}, and the newest known is {_NEWEST_VERSION}"
        )
        raise file.error(message, advice="Upgrade oloproof.")
    return header


def _logged_samples(file: SourceFile) -> Iterator[tuple[str, Any]]:
    if file.is_archive:
        names = [
            one for one in file.members if one.startswith("samples/") and one.endswith(".json")
        ]
        yield from ((name, file.member(name)) for name in names)
    elif isinstance(samples := file.document.get("samples"), list):
        yield from ((f"samples.{at}", sample) for at, sample in enumerate(samples))


def _reductions(file: SourceFile, header: Header) -> list[Reduction]:
    if (header.eval.config.epochs or 1) == 1:
        return []
    if file.is_archive:
        found = file.member("reductions.json") if "reductions.json" in file.members else None
    else:
        older = file.document.get("results") or {}
        found = file.document.get("reductions") or older.get("sample_reductions")
    listed = found if isinstance(found, list) else []
    return [file.parse(Reduction, one, f"reductions.{at}") for at, one in enumerate(listed)]


def _notes(header: Header) -> list[str]:
    """Name the log's figures that are no mean of its samples' scores."""
    stated = header.results.scores if header.results else []
    names = {name for score in stated for name in score.metrics if is_field_name(name)}
    if not (names := {name for name in names if not _USUAL_METRIC.fullmatch(name)}):
        return []
    return [f"Each scorer is read as its mean. Not read: {', '.join(sorted(names)[:10])}."]


def _planned(spec: Spec) -> range | None:
    """Return the places, counted from 1, of the dataset's samples that `--limit` leaves."""
    if spec.dataset.samples is None or spec.config.sample_id is not None:
        return None
    limit = spec.config.limit
    start, stop = limit if isinstance(limit, tuple) else (0, limit)
    return range(1, min(spec.dataset.samples, 2**31) + 1)[start:stop]


def _selection(header: Header, n_cases: int) -> str | None:
    spec, stopping = header.eval, header.results and header.results.early_stopping
    if stopping and stopping.early_stops:
        return "Inspect's early stopping left out samples by the results so far"
    if spec.config.sample_id is not None and n_cases != spec.dataset.samples:
        return "its samples were picked with --sample-id"
    return None


def _name_by_content(spec: Spec, samples: list[Sample]) -> None:
    """Replace the ids that Inspect gave after a shuffle: they are other samples' in each run."""
    places, ids = _planned(spec), spec.dataset.sample_ids
    if not spec.dataset.shuffled or places is None:
        return
    if ids is not None and (len(ids) != len(places) or ids != list(places)):
        return
    if not all(
        one.id.isdecimal() and len(one.id) < 11 and int(one.id) in places for one in samples
    ):
        return
    names: dict[str, str] = {}
    copies: Counter[str] = Counter()
    for sample in samples:
        if sample.id not in names:
            copies[name := content_id(sample.input, sample.expected)] += 1
            names[sample.id] = name if copies[name] == 1 else f"{name}#{copies[name]}"
        sample.metadata["inspect_id"] = sample.id
        sample.id = names[sample.id]


def _add_groups(file: SourceFile, header: Header, samples: list[Sample]) -> None:
    """Make clusters of what `stderr(cluster=KEY)` declares to be dependent."""
    stated = header.results.model_dump()["scores"] if header.results else []
    declared = [scorer.metrics for scorer in header.eval.scorers or []]
    metrics = [header.eval.metrics, declared, [score["metrics"] for score in stated]]
    keys = {str(key) for key in metric_options(metrics, "cluster")}
    if len(keys) > 1:
        advice = "Cluster every metric by the coarsest of them."
        raise file.error("the metrics cluster the samples by different keys", advice=advice)
    for key in keys:
        for sample in samples:
            if sample.metadata.get(key) is None:
                message = "the sample's metadata lacks the key that the metrics cluster by"
                raise file.error(message, sample.place)
            sample.group_id = content_id(sample.metadata[key])


def _read(file: SourceFile) -> list[Results]:
    header = _header(file)
    spec, scores = header.eval, ScoreTable(header)
    samples = [read_sample(file, value, place, scores) for place, value in _logged_samples(file)]
    if not samples:
        is_done = header.status == "success"
        cause = "Run it without --no-log-samples." if is_done else "Finish it: inspect eval-retry."
        raise file.error("the log has no samples", advice=cause)
    if not (scorers := scores.finish(samples, _reductions(file, header))):
        raise file.error("the log has no scores", advice="Score it first: inspect score.")
    _add_groups(file, header, samples)
    _name_by_content(spec, samples)
    n_planned = len(spec.dataset.sample_ids or _planned(spec) or ())
    n_cases = max(n_planned, len({sample.id for sample in samples}))
    results = Results(
        name=spec.model,
        suite=spec.task,
        # A digest, because a solver's options and a task's arguments may hold a key.
        system={"model": spec.model, "plan": content_id(header.plan, spec.task_args)},
        source_id=spec.eval_id or spec.task_id,
        scorers=scorers,
        samples=samples,
        n_planned_cases=n_cases,
        n_planned_replicates=max(spec.config.epochs or 1, *(one.replicate + 1 for one in samples)),
        is_finished=header.status == "success",
        selection=_selection(header, n_cases),
        notes=_notes(header),
    )
    infer_verdicts(results)
    return [results]


FORMAT = ResultFormat("inspect", "an Inspect AI log", _recognises, _read)
