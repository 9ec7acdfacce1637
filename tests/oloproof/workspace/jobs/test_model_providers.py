import json

from support.bundles import all_text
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


def test_a_job_calls_bedrock_and_embeddings_only_with_the_project_s_credentials(site):
    api, embeddings = Bedrock(PASS), Embeddings()
    site.judge.answer = lambda call: (embeddings if "embeddings" in call.path else api)(call)
    bedrock = {"provider": "bedrock", "model": api.older, "region": api.region}
    close = {"type": "similarity", "criterion": "close", "field": "answer", "value": "zebra"}
    close |= {"threshold": 0.99, "provider": "openai", "model": MODEL}
    evaluators = [
        RIGHT,
        JUDGE | bedrock | {"base_url": site.judge.url},
        close | {"base_url": f"{site.judge.url}/v1"},
    ]
    cases = [{"input": {"q": f"a{n}"}, "expected": {"answer": f"a{n}"}} for n in range(20)]
    workdir = site.project(cases, evaluators=evaluators, egress=[*MAY_LEAVE, "failure_reasons"])
    assert set_credential(workdir, "OPENAI_API_KEY", KEY, "--origin", site.judge.url).code == 0
    refused = workdir.cli("gate", "--cloud")
    assert (refused.code, "its own AWS identity" in refused.err, site.n_calls) == (2, True, 0)
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert set_credential(workdir, name, api.variables[name]).code == 0
    done = workdir.cli("gate", "--cloud", "--push", "./bucket")
    assert (done.code, len(api.replies)) == (0, 20), done.err
    assert "below the threshold 0.99" in all_text(workdir.path / "bucket")
