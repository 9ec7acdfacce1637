def test_doctor_says_that_a_key_is_set_and_not_what_it_is(workdir, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "canary-key-41")
    done = workdir.cli("doctor", "--json")
    assert (done.json["OPENAI_API_KEY"], done.json["ANTHROPIC_API_KEY"]) == ("set", "unset")
    assert "canary-key-41" not in done.out
