"""Standard output for programs."""

import json
import os
import sys
from typing import Any


def print_text(text: str) -> None:
    """A reader that has gone, such as `head`, changes neither the run nor its exit code."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(document: Any) -> None:
    # In a CI log, `##[` anywhere on a line is a command. The escape reads back the same.
    print_text(json.dumps(document, allow_nan=False).replace("##[", "#\\u0023["))
