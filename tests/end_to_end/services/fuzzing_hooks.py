"""Loaded by schemathesis. Whatever it generates, the runner calls only the test's own server."""

import json
import os

import schemathesis

CONFIG = json.loads(os.environ["FUZZED_CONFIG"])


@schemathesis.hook
def before_call(context, case, kwargs):
    if isinstance(case.body, dict) and isinstance(case.body.get("config"), dict):
        case.body["config"] = CONFIG
    if case.path_parameters:
        # A real run takes the generated bodies past the 404. Holding one would never end.
        case.path_parameters["id"] = "none" if "hold" in case.path else os.environ["FUZZED_RUN"]
