"""The saved login, and the HTTP client that sends its token only to its own workspace."""

from pathlib import Path
from typing import Any, Self, TypeVar

import httpx
from pydantic import BaseModel, SecretStr, ValidationError, field_validator

from oloproof.remote.connection import Connection, encode
from oloproof.workspace.wire import clean_token
from oloproof_gatekeeper.base_model import Model
from oloproof_runner.errors import ConfigError, HarnessError, Problem
from oloproof_runner.privacy.file_modes import make_private_folder, replace_private
from oloproof_runner.settings import Settings, config_folder

M = TypeVar("M", bound=BaseModel)
_HOW_TO_LOG_IN = "To log in, run: oloproof login --url URL --token-stdin"


class Login(Model):
    url: str
    token: str

    def __repr_args__(self) -> list[tuple[str, str]]:
        return [("url", self.url)]

    @field_validator("token")
    @classmethod
    def _clean(cls, token: str) -> str:
        return clean_token(token)


def login_path() -> Path:
    return config_folder() / "login.json"


def saved_login() -> Login | None:
    path = login_path()
    try:
        return Login.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValidationError) as error:
        message = error.strerror if isinstance(error, OSError) else "not a saved login"
        raise ConfigError(Problem(str(message), str(path), suggestion=_HOW_TO_LOG_IN)) from None


def save_login(login: Login) -> Path:
    """Replace the saved login atomically, with a file that only its owner can ever read."""
    path = login_path()
    try:
        make_private_folder(path.parent)
        replace_private(path, login.model_dump_json().encode())
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from error
    return path


class WorkspaceClient(Connection):
    """HTTP client for a workspace. It follows no redirect.

    A 4xx response raises ConfigError, and any other failure raises HarnessError.
    """

    def __init__(
        self,
        login: Login,
        settings: Settings,
        *,
        option: str = "the saved login",
        token_source: str = "standard input",
    ) -> None:
        """`option` and `token_source` tell messages where the URL and the token are given."""
        settings = settings.model_copy(update={"service_token": SecretStr(login.token)})
        super().__init__("workspace", login.url, settings, option=option, token_source=token_source)
        self.url = str(self.options["base_url"]).rstrip("/")

    @classmethod
    def saved(cls, settings: Settings) -> Self:
        if login := saved_login():
            return cls(login, settings)
        raise ConfigError(Problem("not logged in to a workspace", suggestion=_HOW_TO_LOG_IN))

    def get(self, path: str, gives: type[M]) -> M:
        return self.request("GET", path, gives)

    def request(
        self, method: str, path: str, gives: type[M], body: BaseModel | None = None, **options: Any
    ) -> M:
        """`options` go to httpx, such as `params`, or `content` in place of a `body`."""
        if not path.startswith("/") or path.startswith("//"):
            raise ValueError(f"{path!r} is not a path on the workspace")
        if body is not None:
            options["content"] = encode(body)
        with self.translate_errors(), httpx.Client(**self.options) as client:
            return self.parse(client.request(method, path, **options), gives)

    def raise_for_status(self, response: httpx.Response) -> None:
        if response.is_redirect:
            raise ConfigError(
                f"{self.name} answered with a redirect, which is not followed\n"
                "    Log in with the address that it redirects to, such as the https:// one."
            )
        try:
            super().raise_for_status(response)
        except HarnessError as error:
            if response.status_code in (404, 409):
                raise ConfigError(str(error)) from None
            raise
