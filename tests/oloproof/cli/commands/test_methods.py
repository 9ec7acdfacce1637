def test_methods_are_listed_and_audited(workdir):
    listed = [method["id"] for method in workdir.cli("methods", "--json").json["methods"]]
    audited = workdir.cli("methods", "--audit", "--quick")
    verdicts = {
        line.split()[0]: "admitted" in line for line in audited.out.splitlines()[2:] if "@" in line
    }
    assert audited.code == 0 and "clopper_pearson_missing_bounded@1" in listed
    assert [name for name, admitted in verdicts.items() if admitted] == listed
    assert any("normal" in name for name in verdicts.keys() - listed)
