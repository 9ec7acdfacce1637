"""Reads a result file with one format's importer."""

import json

from oloproof.importers.registry import FORMATS
from oloproof.importers.source_file import SourceFile
from oloproof_runner.settings import Settings


def read_file(path, name):
    file = SourceFile(path, Settings())
    assert [one for one in FORMATS if FORMATS[one].recognises(file)] == [name]
    return FORMATS[name].read(file)


def read_content(folder, name, content):
    path = folder / "results"
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return read_file(path, name)


def outcomes(results, metric):
    """Return each sample's value, or `missing` or `excluded`."""

    def outcome(sample):
        score = sample.scores.get(metric)
        if sample.error is None and (sample.skipped or (score and score.skipped)):
            return "excluded"
        return "missing" if sample.error or not score or score.value is None else score.value

    return [outcome(sample) for sample in results.samples]


def plain_metrics(results):
    return {scorer.name for scorer in results.scorers if scorer.is_plain}
