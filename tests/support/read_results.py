"""Reads a result file with one importer, as the commands do, but without a store."""

import json
from statistics import fmean

from oloproof.importers.registry import FORMATS
from oloproof.importers.source_file import SourceFile
from oloproof_runner.settings import Settings


def claimed_by(path):
    file = SourceFile(path, Settings())
    return [name for name, one in FORMATS.items() if one.recognises(file)]


def read_as(name, path):
    """Return the results of a file's one system. No other format may claim the file."""
    assert claimed_by(path) == [name]
    [results] = FORMATS[name].read(SourceFile(path, Settings()))
    return results


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def values(results, name):
    """Return each sample's value, or None where it is missing."""
    return [
        one.scores[name].value if name in one.scores and not one.error else None
        for one in results.samples
    ]


def mean(results, name):
    """Return the mean over cases of the mean over their replicates."""
    by_case = {}
    for sample, value in zip(results.samples, values(results, name), strict=True):
        if value is not None:
            by_case.setdefault(sample.id, []).append(value)
    return fmean(map(fmean, by_case.values()))
