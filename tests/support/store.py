"""Records for tests that write to a store directly."""

from oloproof_runner.records import CallStatus, CaseRecord, Execution
from oloproof_runner.values import jsontext


def cases(count):
    return [CaseRecord(position=n, scenario_id=f"c{n}", key=f"k{n}") for n in range(count)]


def execution(position, output="fine", **fields):
    names = {"position": position, "replicate": 0, "scenario_id": f"c{position}", "key": None}
    return Execution(**names, status=CallStatus.OK, output_json=jsontext.dumps(output), **fields)


def outputs(store):
    return [result.output for result in store.run("latest").results()]
