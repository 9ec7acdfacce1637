"""Finds AWS credentials and a region, and signs requests with botocore.

A runner service and a managed job use only the variables that they give a run. Their own profile
or role would let any config act as them.
"""

import asyncio
from typing import Any

from oloproof_runner.errors import Problem, ProviderError
from oloproof_runner.net.retry import AttemptError
from oloproof_runner.runtime.environment import Environment

_SET_VARIABLES = "Set AWS_BEARER_TOKEN_BEDROCK, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"


def default_region(environment: Environment) -> str:
    """Return the region of the variables or else of the profile, or empty text."""
    variables = environment.variables
    region = variables.get("AWS_REGION") or variables.get("AWS_DEFAULT_REGION")
    if region or not environment.is_users_machine:
        return region or ""
    from botocore.exceptions import BotoCoreError

    try:
        return _session(environment).get_config_variable("region") or ""
    except BotoCoreError:
        return ""


def _session(environment: Environment) -> Any:
    from botocore.session import Session

    return Session(profile=environment.variables.get("AWS_PROFILE") or None)


class Signer:
    """Signs each attempt with Signature Version 4, and renews credentials that expire."""

    def __init__(self, environment: Environment, service: str, region: str, timeout_s: float):
        self._environment, self._timeout_s = environment, timeout_s
        self._service, self._region = service, region
        names = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"
        self._given = [environment.variables.get(name, "").strip() for name in names]
        self._source: Any = None
        self._credentials: Any = None
        self._failure: ProviderError | None = None
        self._lock = asyncio.Lock()
        self._mask(*self._given)
        if not all(one.isascii() and one.isprintable() for one in self._given):
            problem = Problem("an AWS credential holds a character that is not valid in one")
            self._failure = ProviderError("key", problem, f"{_SET_VARIABLES}.")
        elif not (all(self._given[:2]) or environment.is_users_machine):
            problem = Problem("a runner service or a job does not use its own AWS identity")
            advice = f"{_SET_VARIABLES}: with --allow-env, or with `oloproof credentials set`."
            self._failure = ProviderError("key", problem, advice)
        if self._failure:
            environment.unusable_keys.append(self._failure)

    async def sign(
        self, method: str, url: str, headers: dict[str, str], body: bytes | None
    ) -> dict[str, str]:
        credentials = await self._current()
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, headers, body)
        SigV4Auth(credentials, self._service, self._region).add_auth(request)
        return dict(request.headers.items())

    async def _current(self) -> Any:
        async with self._lock:
            if self._failure:
                raise self._failure
            if self._credentials and not getattr(self._source, "refresh_needed", bool)():
                return self._credentials
            try:
                # botocore may run a command or call AWS, and it is slow to import.
                async with asyncio.timeout(self._timeout_s):
                    self._credentials = found = await asyncio.to_thread(self._load)
            except TimeoutError as error:
                message = f"no AWS credentials within {self._timeout_s:g} s (timeout_s)"
                raise AttemptError("timeout", message, retryable=True) from error
            except ProviderError as error:
                self._failure = error
                raise
            self._mask(found.access_key, found.secret_key, found.token or "")
            return found

    def _load(self) -> Any:
        import botocore.auth
        import botocore.credentials
        from botocore import exceptions

        access_key, secret_key, token = self._given
        try:
            if access_key and secret_key:
                return botocore.credentials.Credentials(access_key, secret_key, token or None)
            self._source = self._source or _session(self._environment).get_credentials()
            if self._source is None:
                raise exceptions.NoCredentialsError
            return self._source.get_frozen_credentials()
        except (exceptions.ConnectionError, exceptions.HTTPClientError) as error:
            message = f"AWS credentials could not be fetched: {error}"
            raise AttemptError("connection", message, retryable=True) from error
        except Exception as error:
            # A profile's command or a broken file raises more than botocore's own errors.
            problem = Problem(f"there are no usable AWS credentials ({type(error).__name__})")
            advice = f"{_SET_VARIABLES}, or sign in to the profile in AWS_PROFILE."
            words = self._environment.secrets.excerpt(str(error))
            raise ProviderError("key", problem, advice, words) from error

    def _mask(self, *values: str) -> None:
        for value in values:
            self._environment.secrets.add(value)
