"""`serve gatekeeper`."""

import asyncio

from aiohttp import web

from oloproof_gatekeeper.errors import UnanswerableError
from oloproof_gatekeeper.gate import assess
from oloproof_gatekeeper.results import Assessment, AssessmentRequest
from oloproof_server.routes import HttpError, Route, Service, answer, read_body, validating


class GatekeeperService(Service):
    """Computes intervals and decisions from numbers and opaque keys. It keeps nothing."""

    name = "gatekeeper"

    def routes(self) -> list[Route]:
        return [Route("POST", "/v1/assessments", self.assess, Assessment, takes=AssessmentRequest)]

    async def assess(self, request: web.Request) -> web.Response:
        """Measure a run, compare it with a baseline if there is one, and decide the rules."""
        return await asyncio.to_thread(_answer_to, await read_body(request))


def _answer_to(body: bytes) -> web.Response:
    with validating():
        request = AssessmentRequest.model_validate_json(body, strict=True)
    try:
        return answer(assess(request))
    except UnanswerableError as error:
        raise HttpError(422, str(error)) from error
