"""Sends assessment requests to a gatekeeper service."""

from oloproof.remote.connection import Connection
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from oloproof_runner.privacy.slice_names import aliases, renamed, ruled_scopes
from oloproof_runner.settings import Settings


class RemoteGatekeeper:
    def __init__(self, url: str, settings: Settings) -> None:
        self._connection = Connection("gatekeeper", url, settings)
        self._connection.handshake()

    def __call__(self, request: AssessmentRequest) -> Assessment:
        """Assess remotely. Slice names can be content, so only those in the policy are sent."""
        sides = {n: one for n in ("candidate", "baseline") if (one := getattr(request, n))}
        scopes = (scope for one in sides.values() for scope in one.slices)
        alias = aliases(scopes, ruled_scopes(request))
        for name, one in sides.items():
            slices = {alias.get(scope, scope): cases for scope, cases in one.slices.items()}
            request = request.model_copy(update={name: one.model_copy(update={"slices": slices})})
        assessment = self._connection.post("/v1/assessments", request, Assessment)
        real_names = {numbered: scope for scope, numbered in alias.items()}
        parts = ("metrics", "differences")
        return assessment.model_copy(
            update={p: renamed(getattr(assessment, p), real_names) for p in parts}
        )
