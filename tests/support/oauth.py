"""An OAuth2 token endpoint at /token, and the API that it protects at any other path."""

import base64
import json
from urllib.parse import parse_qsl, unquote_plus

from support.server import reply

CLIENT_ID, SECRET = "gate:1", "s3cret +/&canary"
VARIABLES = {"CLIENT_PW": SECRET}


class OAuthApi:
    """Answers for a `Server`. A token works `uses` times, or until the next is issued."""

    def __init__(self, answer=lambda call: call.json, *, uses=10**9, method="header", **extra):
        self.answer, self.uses, self.method, self.extra = answer, uses, method, extra
        self.grants = []
        """The form of each token request that was granted."""
        self._uses_left = {}

    @property
    def token(self):
        return f"canary-token-{len(self.grants)}."

    def __call__(self, call):
        if call.path == "/token":
            return self._grant(call)
        if not self._uses_left.get(sent := call.headers.get("Authorization")):
            return reply(401, f"expired: {sent}")
        self._uses_left[sent] -= 1
        return self.answer(call)

    def _grant(self, call):
        form = dict(parse_qsl(call.body.decode()))
        is_form = call.headers["Content-Type"] == "application/x-www-form-urlencoded"
        if call.method != "POST" or not is_form or form.get("grant_type") != "client_credentials":
            return reply(400, '{"error": "unsupported_grant_type"}')
        sent = {}
        if "client_secret" in form:
            sent["body"] = form["client_id"], form["client_secret"]
        if basic := call.headers.get("Authorization"):
            pair = base64.b64decode(basic.removeprefix("Basic ")).decode().split(":", 1)
            sent["header"] = tuple(map(unquote_plus, pair))
        if sent != {self.method: (CLIENT_ID, SECRET)}:
            said = {"error": "invalid_client", "error_description": f"got {sent}"}
            return reply(401, json.dumps(said))
        self.grants.append(form)
        self._uses_left = {f"Bearer {self.token}": self.uses}
        return {"access_token": self.token, "token_type": "bearer", **self.extra}


def oauth2(url, **options):
    """Return `http.auth` for a server at this URL."""
    grant = {"token_url": f"{url}/token", "client_id": CLIENT_ID, "client_secret": "${CLIENT_PW}"}
    return {"oauth2": grant | options}
