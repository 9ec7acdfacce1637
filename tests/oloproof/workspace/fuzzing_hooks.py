"""Loaded by schemathesis. Names that exist take the generated bodies past the 404."""

import os

import schemathesis


@schemathesis.hook
def before_call(context, case, kwargs):
    for name in {"project", "run"}.intersection(case.path_parameters or ()):
        case.path_parameters[name] = os.environ[f"FUZZED_{name.upper()}"]
    if isinstance(case.body, dict) and isinstance(case.body.get("run_id"), str):
        case.body["run_id"] = os.environ["FUZZED_RUN"]


@schemathesis.serializer("application/x-tar")
def as_bytes(context, value):
    return ascii(value).encode()
