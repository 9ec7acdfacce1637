"""Prints text and JSON to standard output for other programs to read."""

import json
import os
import sys
from typing import Any


def print_text(text: str) -> None:
    """Print and flush. A closed pipe, as with `head`, affects neither the run nor its exit code."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(document: Any) -> None:
    # In a CI log, `##[` anywhere on a line is a command. The escaped form parses to the same JSON.
    print_text(json.dumps(document, allow_nan=False).replace("##[", "#\\u0023["))
