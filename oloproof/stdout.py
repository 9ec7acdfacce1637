"""Prints text and JSON to standard output for other programs to read."""

import json
import os
import re
import sys
from typing import Any

# GitHub reads `##[` anywhere on a line, as Azure does `##vso[` and TeamCity `##teamcity[`.
LOG_COMMAND = re.compile(r"##(?=\w*\[)")


def print_text(text: str) -> None:
    """Print and flush. A closed pipe, as with `head`, affects neither the run nor its exit code."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(document: Any) -> None:
    # The escaped form parses to the same JSON.
    print_text(LOG_COMMAND.sub(r"#\\u0023", json.dumps(document, allow_nan=False)))
