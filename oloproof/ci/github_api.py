"""The client of GitHub's REST API, and the calls that a comment needs."""

import re
import time
from collections.abc import Iterator
from typing import Any, TypeVar

import httpx
from pydantic import AliasPath, BaseModel, Field

from oloproof.ci.api_responses import error_detail, parse_response
from oloproof.ci.github_job import GitHubJob
from oloproof.remote.connection import network_options, parse_url
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.net.retry import AttemptError, retry_after

T = TypeVar("T")
_TIMEOUT_S = 30
# Where GitHub names no wait, it asks for a minute, and for longer after that.
_RATE_LIMIT_WAIT_S, _LATER_RATE_LIMIT_WAIT_S = 60, 120


class ForbiddenError(ConfigError):
    """The token may not do this, as on a fork's pull request."""


class GitHubNotFoundError(ConfigError):
    """It does not exist, or the token cannot see it."""


class Comment(BaseModel):
    id: int
    body: str | None = None
    author: str = Field(default="", validation_alias=AliasPath("user", "login"))


class _User(BaseModel):
    login: str


def connect(job: GitHubJob) -> httpx.Client:
    token = job.token.get_secret_value().strip()
    problems = []
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", job.repository):
        problems.append(Problem("must be set to OWNER/NAME", key="GITHUB_REPOSITORY"))
    if not re.fullmatch(r"[!-~]+", token):
        hint = "In a workflow, give the step `env: {GITHUB_TOKEN: '${{ github.token }}'}`."
        problems.append(Problem("must be set to a token", key="GITHUB_TOKEN", suggestion=hint))
    if (address := parse_url(job.api_url)) is None:
        problems.append(
            Problem("must be an address, like https://HOST/api/v3", key="GITHUB_API_URL")
        )
    if problems or address is None:
        raise ConfigError(*problems)
    headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
    return httpx.Client(
        base_url=address, headers=headers, timeout=_TIMEOUT_S, **network_options(address)
    )


def _transient(message: str, wait_s: float | None = None) -> AttemptError:
    return AttemptError("github_error", message, retryable=True, retry_after=wait_s)


class Api:
    """The requests that every part of the API shares."""

    def __init__(self, client: httpx.Client) -> None:
        self._client, self._rate_limit_wait_s = client, _RATE_LIMIT_WAIT_S

    def _ask(self, shape: type[T], method: str, url: str, body: Any = None) -> T:
        return _parsed(shape, self._send(method, url, body))

    def _list(self, shape: type[T], path: str) -> Iterator[T]:
        page: str | None = f"{path}?per_page=100"
        while page:
            response = self._send("GET", page)
            yield from _parsed(list[shape], response)  # type: ignore[valid-type]
            following = response.links.get("next")
            url = following and response.url.join(following["url"])
            if url and (url.scheme, url.netloc) != (response.url.scheme, response.url.netloc):
                raise HarnessError("the next page of the list is not at GITHUB_API_URL")
            page = str(url) if url else None

    def _send(self, method: str, url: str, body: Any = None) -> httpx.Response:
        try:
            response = self._client.request(method, url, json=body)
        except httpx.RequestError as error:
            raise _transient(f"cannot reach GitHub: {error or type(error).__name__}") from error
        if response.is_success:
            return response
        status = response.status_code
        detail = error_detail(self._client, response)
        message = f"GitHub answered {status} to {method} {response.url.path}: {detail}"
        if (wait_s := _rate_limit_wait_s(response, self._rate_limit_wait_s)) is not None:
            self._rate_limit_wait_s = _LATER_RATE_LIMIT_WAIT_S
            raise _transient(message, wait_s)
        if status >= 500 or status == 408:
            raise _transient(message, retry_after(response.headers))
        raise {403: ForbiddenError, 404: GitHubNotFoundError}.get(status, ConfigError)(message)


class PullRequest(Api):
    def __init__(self, client: httpx.Client, repository: str, number: int) -> None:
        super().__init__(client)
        self._issues = f"repos/{repository}/issues"
        self._comments = f"{self._issues}/{number}/comments"

    def own_login(self) -> str | None:
        """Return the token's user, or None for a workflow's or an app's token, which has none."""
        try:
            return self._ask(_User, "GET", "user").login
        except (ForbiddenError, GitHubNotFoundError):
            return None

    def comments(self) -> Iterator[Comment]:
        return self._list(Comment, self._comments)

    def add(self, body: str) -> None:
        self._send("POST", self._comments, {"body": body})

    def edit(self, comment: Comment, body: str) -> None:
        try:
            self._send("PATCH", f"{self._issues}/comments/{comment.id}", {"body": body})
        except GitHubNotFoundError as error:
            raise _transient(str(error)) from error  # deleted since it was listed


def _rate_limit_wait_s(response: httpx.Response, default_s: float) -> float | None:
    """Return the wait if this is a rate limit, whose 403 must not be read as a fork's token."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if (asked := retry_after(headers)) is not None:
        return asked
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return max(int(reset) - time.time(), 0)
    limited = response.status_code == 429 or "rate limit" in response.text.lower()
    return default_s if limited else None


def _parsed(shape: type[T], response: httpx.Response) -> T:
    return parse_response(shape, response, "GitHub", "GITHUB_API_URL")
