from support.jobs import echo, submit
from support.server import reply
from support.workdir import rows


def test_a_job_waits_out_an_outage_and_a_rate_limit(site):
    statuses = dict.fromkeys(range(20, 45), 502) | dict.fromkeys(range(55, 80), 429)
    site.app.answer = lambda call: (
        reply(statuses[call.number]) if call.number in statuses else echo(call)
    )
    system = site.system(max_retry_wait_s=60)
    workdir = site.project(rows(50), system=system, concurrency={"system": 8})
    job = workdir.cli("job", submit(workdir), "--follow", "--json")
    assert (job.json["metrics"][0]["n_observed"], len(site.app.calls)) == (50, 100)
