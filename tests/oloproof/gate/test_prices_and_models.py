"""Served models and prices through reuse, bundles, resumes and reports."""

import pytest

from support.git import Repository
from support.server import Server
from support.workdir import NO_WORSE, rows

COST = {"id": "cost", "type": "cost", "cost_ceiling_usd": 1, "cost_ceiling_source": "a cap"}
NO_DEARER = {
    "id": "no-dearer",
    "metric": "cost",
    "kind": "non_inferiority",
    "direction": "max",
    "margin": 0.5,
}


@pytest.fixture
def server():
    def answer(call):
        model = server.models[call.json["q"] % len(server.models)]
        return {"answer": call.json["q"], "model": model, "tokens": 1000}

    with Server(answer) as server:
        server.models = ["m-1"]
        yield server


def configure(workdir, server, usd, priced_as=None, **keys):
    usage = {"input_tokens": "tokens", "output_tokens": "tokens"}
    http = {"url": server.url, "version": "1", "usage": usage, "model_path": "model"}
    pricing = [{"model": "m-1", "input_per_mtok": usd, "output_per_mtok": usd}]
    pricing += [{"model": "free", "input_per_mtok": 0, "output_per_mtok": 0}]
    system = {"name": "app", "http": http, "priced_as": priced_as}
    workdir.project(rows(12), system=system, pricing=pricing, metrics=[COST], **keys)


def costs(workdir, run="latest"):
    return {one.execution.cost_usd for one in workdir.store.run(run).results()}


def test_a_new_price_reaches_reused_calls_and_stored_baselines(workdir, server):
    configure(workdir, server, 100)
    first = workdir.cli("gate", "--json").json["run_id"]
    configure(workdir, server, 1)
    workdir.policy(NO_DEARER)
    assert workdir.cli("gate", "latest", "--json").json["evidence"] == "stale"

    gate = workdir.cli("gate", "--reuse", "--baseline", first, "--json").json
    assert len(server.calls) == 12
    assert (costs(workdir, first), costs(workdir, gate["run_id"])) == ({0.2}, {0.002})
    assert gate["decisions"][0]["estimate"] == 0
    served = {"m-1": 12}
    assert gate["served_models"] == {
        "candidate": served,
        "baseline": served,
        "differ": False,
        "varies": False,
    }
    again = workdir.cli("gate", gate["run_id"], "--baseline", first, "--json").json
    assert again["decisions"] == gate["decisions"]
    refused = workdir.cli("gate", first, "--baseline", gate["run_id"], "--allow-stale")
    assert refused.code == 2 and "other prices" in refused.err


def test_every_report_names_another_served_model_than_a_bundles(workdir, server):
    configure(workdir, server, 1)
    workdir.cli("gate", "--push", "published")
    workdir.store.delete([workdir.store.run("latest").run.id])
    [manifest] = workdir.path.glob("published/**/manifest.json")
    server.models = ["m-2", "m-2", "m-1"]
    workdir.policy(NO_WORSE, {"id": "cheap", "metric": "cost", "max": 0.3})
    files = {"--summary-file": "r.md", "--html": "r.html", "--junit": "r.xml"}
    options = [part for pair in files.items() for part in pair]
    done = workdir.cli("gate", "--baseline", manifest.parent, *options)

    for text in (done.out, *((workdir.path / name).read_text() for name in files.values())):
        text = " ".join(text.replace("`", "").split())
        assert "m-2 (8 answers), m-1 (4 answers) here, and m-1 in the baseline" in text
        assert "The served model varies within the run" in text
        assert "no difference was detected" not in text
    assert "The run has 8 answers of unknown cost" in done.out
    verdict = workdir.cli("inspect", "latest", "--json").json["verdict"]
    cheap = verdict["decisions"][-1]
    assert (cheap["state"], cheap["cases"]["missing"]) == ("INSUFFICIENT_EVIDENCE", 8)
    assert verdict["served_models"]["differ"] and verdict["served_models"]["varies"]


def test_a_change_cannot_choose_the_price_of_its_system(workdir, server):
    repository = Repository.init(workdir.path)
    cheap = {"id": "cheap", "metric": "cost", "max": 0.5}
    configure(workdir, server, 450)
    workdir.policy(cheap)
    base = repository.commit()
    configure(workdir, server, 450, "free", budget={"usd": 1})
    workdir.policy(cheap)
    gate = workdir.cli("gate", "--base-ref", base, "--json").json
    terms = gate["base_terms"]
    assert (gate["exit_code"], terms["changes"]["settings"]) == (4, ["system.priced_as"])
    assert (costs(workdir), costs(workdir, terms["run_id"])) == ({0}, {0.9})
    assert len(server.calls) == 12


def test_a_resume_keeps_the_served_models_and_the_costs(workdir, server):
    configure(workdir, server, 100, budget={"usd": 0.9}, concurrency={"system": 1})
    assert (workdir.cli("gate", "--push", "parts").code, len(server.calls)) == (5, 5)
    configure(workdir, server, 100)
    gate = workdir.cli("gate", "--resume", "parts", "--json").json
    assert (gate["calls"]["made"], gate["served_models"]["candidate"]) == (7, {"m-1": 12})
    assert costs(workdir) == {0.2}
