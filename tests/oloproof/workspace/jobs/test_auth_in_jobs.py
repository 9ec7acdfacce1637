"""`http.auth` in a managed job."""

from support.jobs import bytes_under, echo, set_credential
from support.oauth import SECRET, OAuthApi, oauth2
from support.workdir import rows


def refusal(site, auth):
    done = site.project(rows(3), system=site.system(auth=auth)).cli("run", "--cloud", "--json")
    assert (done.code, site.n_calls) == (2, 0)
    return done.json["message"]


def test_a_job_runs_no_command_and_calls_only_an_allowed_token_url(site):
    assert "user_command" in refusal(site, {"command": ["true"]})
    assert "token_url: a job may not call" in refusal(site, oauth2(site.stranger.url))


def test_the_secret_must_be_allowed_at_the_token_url_and_at_the_system(site):
    for origin in (site.app.url, site.judge.url):
        assert set_credential(site.workdir, "CLIENT_PW", SECRET, "--origin", origin).code == 0
        assert "credential_not_bound" in refusal(site, oauth2(site.judge.url))
    assert set_credential(site.workdir, "CLIENT_PW", SECRET).code == 0
    site.app.answer = site.judge.answer = OAuthApi(echo, uses=3)
    site.project(system=site.system(auth=oauth2(site.judge.url)))
    done = site.workdir.cli("gate", "--cloud")
    assert (done.code, "40 of 40 passed" in done.out) == (0, True)
    assert b"canary" not in bytes_under(site.data)
