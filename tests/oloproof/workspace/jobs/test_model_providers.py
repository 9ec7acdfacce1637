import json

from support.jobs import MAY_LEAVE, set_credential
from support.judges import PASS, rubric_judge
from support.model_calls import JUDGE
from support.providers import KEY, Bedrock
from support.providers.embeddings import MODEL, Embeddings
from support.server import reply
from support.workdir import RIGHT, rows


def test_a_provider_s_refusal_ends_a_job_and_its_words_need_egress(site):
    site.judge.answer = lambda _: reply(402, json.dumps({"error": {"message": "canary"}}))
    evaluators = [RIGHT, rubric_judge(site.judge.url)]
    withheld = site.project(rows(400), evaluators=evaluators).cli("gate", "--cloud")
    assert (withheld.code, "credit or quota is spent" in withheld.err) == (2, True)
    assert "canary" not in f"{withheld}" and len(site.app.calls) <= 16
    workdir = site.project(rows(4), evaluators=evaluators, egress=[*MAY_LEAVE, "error_detail"])
    assert "The provider says: canary" in workdir.cli("gate", "--cloud").err


def test_a_job_signs_for_bedrock_only_with_the_project_s_credentials(site):
    site.judge.answer = api = Bedrock(PASS)
    bedrock = {"provider": "bedrock", "model": api.older, "region": api.region}
    evaluators = [RIGHT, JUDGE | bedrock | {"base_url": site.judge.url}]
    workdir = site.project(rows(20), evaluators=evaluators)
    refused = workdir.cli("gate", "--cloud")
    assert (refused.code, "its own AWS identity" in refused.err, site.n_calls) == (2, True, 0)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert set_credential(workdir, name, api.variables[name]).code == 0
    done = workdir.cli("gate", "--cloud")
    assert (done.code, len(api.replies)) == (0, 20), done.err


def test_a_job_calls_an_embedding_model_and_keeps_only_listed_reasons(site):
    site.judge.answer = Embeddings()
    close = {"type": "similarity", "criterion": "close", "value": "zebra", "threshold": 0.99}
    close |= {"provider": "openai", "model": MODEL, "base_url": f"{site.judge.url}/v1"}
    for listed in ([], ["failure_reasons"]):
        workdir = site.project(rows(4), evaluators=[RIGHT, close], egress=[*MAY_LEAVE, *listed])
        assert set_credential(workdir, "OPENAI_API_KEY", KEY, "--origin", site.judge.url).code == 0
        done = workdir.cli("gate", "--cloud")
        assert "4 cases failed" in done.out, done
        assert ("below the threshold 0.99" in done.out) == bool(listed)
