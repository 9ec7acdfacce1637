"""Redaction of a stored diagnosis. A key that is not listed here is withheld."""

from collections.abc import Collection
from typing import Any

from oloproof_runner.egress import Egress


def _public(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split())


# Each key maps to None if it is not content, to its egress category, or to its nested keys.
_SHAPE = {
    **_public("id parent_run_id criterion control assumptions counts"),
    **_public("selected control_passed recovered confirmed missing"),
    "intervention": {"kind": None, "params": Egress.SYSTEM_CONFIG},
    "selection": {"scenario_ids": None, "excluded": _public("reason count")},
    "child_runs": _public("run_id role"),
    "cases": _public("scenario_id label reason strength best_relevant_position"),
    "recommendations": {
        **_public("factor label cases of among scenario_ids"),
        "experiments": _public("kind value"),
    },
}


def redact_diagnosis(diagnosis: dict[str, Any], allowed: Collection[Egress]) -> dict[str, Any]:
    withheld: set[Egress] = set()

    def keep(value: Any, shape: Any) -> Any:
        if shape is None or (isinstance(shape, Egress) and shape in allowed):
            return value
        if isinstance(shape, Egress):
            withheld.update([shape] if value else [])
        elif isinstance(value, list):
            return [keep(item, shape) for item in value]
        elif isinstance(value, dict):
            return {key: keep(item, shape[key]) for key, item in value.items() if key in shape}
        return None

    # No diagnosis holds a failure's reason.
    is_whole = {*allowed, Egress.FAILURE_REASONS} == set(Egress)
    kept = diagnosis if is_whole else keep(diagnosis, _SHAPE)
    return {**kept, "withheld": sorted(withheld)}
