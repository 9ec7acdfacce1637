"""Gets a token from an OAuth2 token endpoint, or from a command. No message shows a token."""

import asyncio
import base64
import contextlib
import os
import re
import signal
import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from oloproof_runner.errors import ConfigError, HarnessError, OloproofError, Problem, ProviderError
from oloproof_runner.net import proxies, responses
from oloproof_runner.net.client import HttpClient, client_url
from oloproof_runner.net.responses import Response
from oloproof_runner.net.retry import DEFAULT_MAX_RETRY_WAIT_S, MAX_ATTEMPTS, AttemptError
from oloproof_runner.privacy.secrets import MASK
from oloproof_runner.runtime.environment import Environment
from oloproof_runner.settings import without_own_tokens
from oloproof_runner.systems.http.auth_options import AuthConfig, OAuth2Config, token_url_problem
from oloproof_runner.values import env_variables

_KEY = "system.http.auth"
_MAX_BYTES = 64 * 1024
_MAX_BACKOFF_S = 8
_DRAIN_S = 0.25
_TOKEN = re.compile(r"[!-~]+")
# What a failed command may have logged of a token that we never saw.
_POSSIBLE_TOKEN = re.compile(
    r"(?i)((?:bearer\s|(?:token|secret|password|key)[\"']?\s?[=:])\s*)\S+"
    r"|(?<![\w.~+=-])(?=[\w.~+=-]*\d)[\w.~+=-]{16}[\w.~+/=-]*"
)
# The error codes of RFC 6749, section 5.2. They are not content, unlike the rest of a reply.
_ERROR_ADVICE = {
    "invalid_client": "Check client_id and client_secret, or try the other send_secret_in.",
    "invalid_scope": "Check scope.",
    "invalid_request": "Check scope and audience, or try the other send_secret_in.",
    "invalid_grant": "Check client_id and client_secret.",
    "unauthorized_client": "Check that the client may use the client credentials grant.",
    "unsupported_grant_type": "Check that the server has the client credentials grant.",
}


def refusal(message: str, advice: str, words: str = "", source: str = "") -> ProviderError:
    """Return the error that ends a run which can get no working token. Mask `words` first."""
    return ProviderError("key", Problem(message, key=_KEY), advice, words, source)


class IssuedToken(NamedTuple):
    value: str
    lifetime_s: float = sys.float_info.max


def token_source(
    config: AuthConfig, environment: Environment, max_wait_s: float | None
) -> Callable[[], Awaitable[IssuedToken]]:
    """Return a function that gets a new token, or raises to end the run. Nothing is called yet."""
    if config.oauth2:
        wait_s = max_wait_s or DEFAULT_MAX_RETRY_WAIT_S
        return _TokenEndpoint(config.oauth2, environment, config.timeout_s, wait_s).fetch
    command = [_expand(word, environment) for word in config.command or ()]
    return partial(_run_command, command, environment, config.timeout_s)


def _expand(text: str, environment: Environment) -> str:
    expanded = env_variables.expand(text, environment.variables)
    for name in env_variables.variables(text):
        environment.secrets.add_setting(name, environment.variables[name])
    # A value read from a file often ends in a newline.
    return expanded if expanded == text else expanded.strip()


class _TokenEndpoint:
    def __init__(
        self, config: OAuth2Config, environment: Environment, timeout_s: float, max_wait_s: float
    ) -> None:
        self._secrets, self._backoff_s = environment.secrets, environment.settings.retry_backoff_s
        self._max_wait_s, self._has_answered = max_wait_s, False
        url = _expand(config.token_url, environment)
        try:
            if problem := token_url_problem(url):
                raise ValueError(problem)
            self._url = client_url(url)
        except ValueError:
            message = problem or "does not name a valid host"
            raise ConfigError(Problem(message, key=f"{_KEY}.oauth2.token_url")) from None
        self._secrets.add_url(url)
        self._headers, self._body = _token_request(config, environment)
        proxy = proxies.proxy_for(self._url) if environment.proxied else None
        if proxy is not None:
            proxies.basic_credentials(proxy, self._secrets)
        self._client = HttpClient(self._url, proxy, timeout_s=timeout_s, max_bytes=_MAX_BYTES)
        environment.resources.push_async_callback(self._client.close)

    async def fetch(self) -> IssuedToken:
        """An endpoint that has issued a token before is waited for, up to `max_retry_wait_s`."""
        deadline, failures = time.monotonic() + self._max_wait_s, 0
        while True:
            response = await self._client.send("POST", self._url, self._headers, self._body)
            error = response.error
            if response.status and response.status != 200:
                error = responses.http_error(response, "")
            if error is None:
                self._has_answered = True
                return self._read(response)
            backoff_s = min(self._backoff_s * 2 ** min(failures, 20), _MAX_BACKOFF_S)
            wait_s, failures = (error.retry_after or 0) + backoff_s, failures + 1
            may_retry = error.retryable and (self._has_answered or failures < MAX_ATTEMPTS)
            if not may_retry or time.monotonic() + wait_s > deadline:
                raise self._error(response, error)
            await asyncio.sleep(wait_s)

    def _read(self, response: Response) -> IssuedToken:
        fields = _json_fields(response)
        token = fields.get("access_token")
        if not isinstance(token, str) or not _TOKEN.fullmatch(token):
            raise self._error(response, None)
        # Microsoft's first endpoint sends the number as a string.
        with contextlib.suppress(KeyError, TypeError, ValueError, OverflowError):
            if 0 < (lifetime_s := float(fields["expires_in"])) <= sys.float_info.max:
                return IssuedToken(token, lifetime_s)
        return IssuedToken(token)

    def _error(self, response: Response, error: AttemptError | None) -> OloproofError:
        """Quote only the reply's error fields, since any other may hold a token."""
        if error and error.retryable:
            return HarnessError(f"{_KEY}: the token request ended in {error.kind}")
        fields = _json_fields(response)
        words = [fields.get(name) for name in ("error", "error_description", "errorSummary")]
        said = ": ".join(word for word in words if isinstance(word, str))
        message, advice = "the token endpoint's reply has no access_token", "Check token_url."
        if error and response.status != 200:
            message = f"the token endpoint answered HTTP {response.status}"
            advice = "Check token_url, client_id, client_secret and send_secret_in."
            said = error.message if error.kind == "redirect" else said
        if isinstance(code := words[0], str) and code in _ERROR_ADVICE:
            message, advice = f"{message} ({code})", _ERROR_ADVICE[code]
        return refusal(message, advice, self._secrets.excerpt(said), "token endpoint")


def _token_request(config: OAuth2Config, environment: Environment) -> tuple[dict[str, str], bytes]:
    written = {"scope": config.scope, "audience": config.audience, **config.parameters}
    form = {name: _expand(text, environment) for name, text in written.items() if text}
    client_id, secret = (_expand(x, environment) for x in (config.client_id, config.client_secret))
    environment.secrets.add(secret)
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if config.send_secret_in == "body":
        form |= {"client_id": client_id, "client_secret": secret}
    else:
        # RFC 6749, section 2.3.1: both parts are URL-encoded first.
        pair = ":".join(quote(os.fsencode(part), safe="") for part in (client_id, secret))
        environment.secrets.add(encoded := base64.b64encode(pair.encode()).decode())
        headers["Authorization"] = f"Basic {encoded}"
    body = urlencode({"grant_type": "client_credentials", **form}, errors="surrogateescape")
    return headers, body.encode()


def _json_fields(response: Response) -> dict[str, Any]:
    with contextlib.suppress(AttemptError):
        if isinstance(value := responses.parse(responses.decode(response.body), 100), dict):
            return value
    return {}


class _CommandOutput(asyncio.SubprocessProtocol):
    """Collects the start of each of a command's outputs, until it exits."""

    def __init__(self) -> None:
        self.received = {1: b"", 2: b""}
        self.exited, self.closed = asyncio.Event(), asyncio.Event()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if len(self.received[fd]) <= _MAX_BYTES:
            self.received[fd] += data

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set()


async def _run_command(command: list[str], environment: Environment, limit_s: float) -> IssuedToken:
    try:
        # In its own session it has no terminal to prompt on, and can be ended with its children.
        transport, output = await asyncio.get_running_loop().subprocess_exec(
            _CommandOutput,
            *command,
            cwd=environment.root,
            env=without_own_tokens(environment.variables),
            stdin=asyncio.subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        advice = "Its first item must be a program on PATH, or a path from the config's folder."
        raise refusal(f"the command cannot be run ({cause})", advice) from None
    with contextlib.closing(transport), contextlib.suppress(TimeoutError):
        try:
            await asyncio.wait_for(output.exited.wait(), limit_s)
        finally:
            if (code := transport.get_returncode()) is None:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(transport.get_pid(), signal.SIGKILL)
                await output.exited.wait()
            # A credential agent that it started may hold the pipes open.
            await asyncio.wait_for(output.closed.wait(), _DRAIN_S)
    printed, logged = (output.received[fd].decode(errors="replace").strip() for fd in (1, 2))
    if code is None:
        problem = f"did not end within {limit_s:g} s (timeout_s), and cannot ask for input"
    elif code:
        problem = f"exited with code {code}" if code > 0 else f"was ended by signal {-code}"
    elif not printed:
        problem = "printed no token"
    elif not _TOKEN.fullmatch(printed) or printed[0] in '{["' or len(printed) >= _MAX_BYTES:
        problem = "must print the token alone, with no other words, quotes or JSON"
    else:
        return IssuedToken(printed)
    for word in set(re.findall(r"[\w.~+/=-]{6,}", printed)):
        logged = logged.replace(word, MASK)
    logged = environment.secrets.scrub_error(logged)
    logged = _POSSIBLE_TOKEN.sub(lambda found: f"{found[1] or ''}{MASK}", logged)
    # The cause is usually last, as in a traceback.
    last_lines = environment.secrets.excerpt("\n".join(logged.splitlines()[-5:]))
    advice = "Run it yourself in the config's folder, and sign in first if it asks."
    raise refusal(f"the command {problem}", advice, last_lines, "command")
