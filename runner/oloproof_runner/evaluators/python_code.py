"""The project's Python behind an evaluator: the `python` type, or a judge's `function`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from oloproof_runner.evaluators.base import Evaluator, PreparedEvaluator
from oloproof_runner.hosts.base import Host
from oloproof_runner.models.addresses import model_options
from oloproof_runner.run_record import EvaluatorRecord
from oloproof_runner.values import jsontext


def model_functions(options: Mapping[str, Any]) -> list[str]:
    """Return the functions behind `provider: python`, including those of its nested models."""
    return [
        stage["function"]
        for stage in model_options(options)
        if stage.get("provider") == "python" and "function" in stage
    ]


def runs_python(evaluator: Evaluator | EvaluatorRecord) -> bool:
    options = evaluator.model_dump() if isinstance(evaluator, Evaluator) else evaluator.options
    return evaluator.type == "python" or bool(model_functions(options))


async def with_model_functions(judge: PreparedEvaluator, host: Host) -> PreparedEvaluator:
    """Load a judge's functions, if it has any, and make their code part of its version."""
    if not (functions := model_functions(judge.evaluator.model_dump())):
        return judge
    loaded = [await host.load(one, "evaluator") for one in functions]
    code = {name: digest for one in loaded for name, digest in one.fingerprint.items()}
    version = jsontext.digest([judge.version, code])
    host.evaluator_states[version] = loaded[0].state
    is_reusable = all(one.reusable for one in loaded)
    return replace(
        judge,
        version=version,
        # A file that it reads while judging is not in its version, and could have changed.
        reusable=lambda: is_reusable and host.dependencies.late_readers.isdisjoint(functions),
        files={name: digest for name, digest in code.items() if name not in functions},
    )
