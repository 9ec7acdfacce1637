"""A stand-in for the part of GitHub's REST API that holds a pull request's comments."""

import itertools
import json
import re
import subprocess

from aiohttp import web

from support.server import Server, reply

TOKEN = "stand-in-token-7f3a"
BOT = "github-actions[bot]"
REPOSITORY = "acme/app"
PULL = 7
LONGEST_BODY = 65_536
_FORBIDDEN = "Resource not accessible by integration"


def refusal(status, message, **headers):
    return reply(status, json.dumps({"message": message}), **headers)


class GitHub(Server):
    """Serves under /api/v3, as GitHub Enterprise does, so that a dropped prefix shows."""

    def __init__(self):
        super().__init__(self._answer)
        self.api_url = f"{self.url}/api/v3"
        self.comments = []
        self.login = BOT
        """Whose token it is."""
        self.read_only = False
        self.interfere = lambda call: None
        """May return a response to give in place of the usual one."""
        self._ids = itertools.count(1001)

    @property
    def bodies(self):
        return [comment["body"] for comment in self.comments]

    def add(self, body, login="someone"):
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        self.comments.append({"id": next(self._ids), "body": body, "user": user})
        return self.comments[-1]

    def variables(self, event_path):
        return {
            "GITHUB_API_URL": self.api_url,
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_TOKEN": TOKEN,
            "GITHUB_EVENT_PATH": str(event_path),
        }

    def _answer(self, call):
        if (response := self.interfere(call)) is not None:
            return response
        if call.headers.get("Authorization") != f"Bearer {TOKEN}":
            return refusal(401, "Bad credentials")
        route = f"{call.method} {call.request.path}"
        issues = f"/api/v3/repos/{REPOSITORY}/issues"
        if route == "GET /api/v3/user":
            return refusal(403, _FORBIDDEN) if self.login == BOT else {"login": self.login}
        if route == f"GET {issues}/{PULL}/comments":
            return self._page(call.request.url)
        if self.read_only:
            return refusal(403, _FORBIDDEN)
        if call.body and len(call.json["body"]) > LONGEST_BODY:
            return refusal(422, "Body is too long (maximum is 65536 characters)")
        if route == f"POST {issues}/{PULL}/comments":
            return web.json_response(self.add(call.json["body"], self.login), status=201)
        edited = re.fullmatch(rf"PATCH {issues}/comments/(\d+)", route)
        for comment in self.comments:
            if edited and comment["id"] == int(edited[1]):
                comment["body"] = call.json["body"]
                return comment
        return refusal(404, "Not Found")

    def _page(self, url):
        size, page = min(int(url.query.get("per_page", 30)), 100), int(url.query.get("page", 1))
        response = web.json_response(self.comments[(page - 1) * size : page * size])
        if page * size < len(self.comments):
            response.headers["Link"] = f'<{url.update_query(page=page + 1)}>; rel="next"'
        return response


def write_event(path, base_sha="", head_sha="c0ffee1" + "0" * 33, base_ref="main"):
    head, base = {"ref": "topic", "sha": head_sha}, {"ref": base_ref, "sha": base_sha}
    pull = {"number": PULL, "head": head, "base": base}
    path.write_text(json.dumps({"number": PULL, "pull_request": pull}))
    return path


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    command = ["git", "-C", folder, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(folder):
    """Commit all that the folder holds, starting a repository if need be."""
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message=change")
    return git(folder, "rev-parse", "HEAD")
