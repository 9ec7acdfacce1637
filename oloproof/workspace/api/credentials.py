"""The routes for the credentials of managed jobs. None of them returns a value."""

from functools import partial

from aiohttp import web

from oloproof.workspace.auth import ADMINS, Access
from oloproof.workspace.job_wire import Credential, Credentials, NewCredential
from oloproof.workspace.jobs.vault import Vault
from oloproof.workspace.routes import RouteGroup, WorkspaceRoute, read_model
from oloproof.workspace.state import Workspace
from oloproof.workspace.wire import Done, Principal
from oloproof_server.routes import answer


class CredentialRoutes(RouteGroup):
    def __init__(self, workspace: Workspace, vault: Vault) -> None:
        super().__init__(workspace)
        self._vault = vault

    def routes(self) -> list[WorkspaceRoute]:
        for_admins = partial(WorkspaceRoute, roles=ADMINS, project=Access.ALL)
        path, not_found = "/v1/credentials/{name}", {404: "The credential is not set."}
        return [
            for_admins("GET", "/v1/credentials", self.list_credentials, Credentials),
            for_admins("PUT", path, self.set_credential, Credential, NewCredential),
            for_admins("DELETE", path, self.remove_credential, Done, faults=not_found),
        ]

    async def list_credentials(self, request: web.Request, caller: Principal) -> web.Response:
        """List each credential's name, origins and projects, without its value."""
        return answer(Credentials(credentials=self._vault.credentials()))

    async def set_credential(self, request: web.Request, caller: Principal) -> web.Response:
        """Store a credential. Its origins and projects change only together with its value."""
        new = await read_model(request, NewCredential)
        return answer(self._vault.save(request.match_info["name"], new, by=caller.name))

    async def remove_credential(self, request: web.Request, caller: Principal) -> web.Response:
        """Remove a credential. A job that needs it stops when it next reports progress."""
        self._vault.remove(request.match_info["name"])
        return answer(Done())
