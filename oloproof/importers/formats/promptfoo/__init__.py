"""The output of `promptfoo eval -o FILE`, as JSON or JSONL."""

from oloproof.importers.format import ResultFormat
from oloproof.importers.formats.promptfoo.output import read, recognises

FORMAT = ResultFormat("promptfoo", "a promptfoo output file", recognises, read)
