from oloproof.remote.connection import Connection
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from oloproof_runner.privacy.slice_names import aliases, renamed, ruled_scopes
from oloproof_runner.settings import Settings


class RemoteGatekeeper:
    def __init__(self, url: str, settings: Settings) -> None:
        self._connection = Connection("gatekeeper", url, settings)
        self._connection.greet()

    def __call__(self, question: AssessmentRequest) -> Assessment:
        """No sum needs a slice's name, so only those in the policy travel."""
        sides = {n: one for n in ("candidate", "baseline") if (one := getattr(question, n))}
        scopes = (scope for one in sides.values() for scope in one.slices)
        alias = aliases(scopes, ruled_scopes(question))
        for name, one in sides.items():
            slices = {alias.get(scope, scope): cases for scope, cases in one.slices.items()}
            question = question.model_copy(update={name: one.model_copy(update={"slices": slices})})
        answer = self._connection.post("/v1/assessments", question, Assessment)
        real = {numbered: scope for scope, numbered in alias.items()}
        parts = ("metrics", "differences")
        return answer.model_copy(update={p: renamed(getattr(answer, p), real) for p in parts})
