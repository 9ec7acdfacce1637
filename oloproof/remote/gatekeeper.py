from oloproof.remote.connection import Connection
from oloproof_gatekeeper.results import Assessment, Question
from oloproof_runner.settings import Settings
from oloproof_runner.slices import may_leave


class RemoteGatekeeper:
    def __init__(self, url: str, settings: Settings) -> None:
        self._connection = Connection("gatekeeper", url, settings)
        self._connection.greet()

    def __call__(self, question: Question) -> Assessment:
        """Slices that are named after tools or agents travel under numbers."""
        sides = {n: one for n in ("candidate", "baseline") if (one := getattr(question, n))}
        rules = question.policy.rules if question.policy else []
        ruled = {getattr(rule, "scope", None) for rule in rules}
        scopes = sorted({scope for one in sides.values() for scope in one.slices})
        alias = {
            scope: scope if scope in ruled or may_leave(scope, ()) else _numbered(scope, number)
            for number, scope in enumerate(scopes)
        }
        for name, one in sides.items():
            slices = {alias[scope]: cases for scope, cases in one.slices.items()}
            question = question.model_copy(update={name: one.model_copy(update={"slices": slices})})
        answer = self._connection.post("/v1/assessments", question, Assessment)
        real = {numbered: scope for scope, numbered in alias.items()}
        restored = {
            part: [
                one.model_copy(update={"scope": real.get(one.scope, one.scope)})
                for one in getattr(answer, part)
            ]
            for part in ("metrics", "differences")
        }
        return answer.model_copy(update=restored)


def _numbered(scope: str, number: int) -> str:
    return f"{scope.partition('=')[0]}=#{number:09}"
