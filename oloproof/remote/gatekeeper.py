from oloproof.remote.connection import Connection
from oloproof_gatekeeper.results import Assessment, Question
from oloproof_runner.settings import Settings


class RemoteGatekeeper:
    def __init__(self, url: str, settings: Settings) -> None:
        self._connection = Connection("gatekeeper", url, settings)
        self._connection.greet()

    def __call__(self, question: Question) -> Assessment:
        return self._connection.post("/v1/assessments", question, Assessment)
