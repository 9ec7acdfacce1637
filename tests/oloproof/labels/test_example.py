import re
import shlex
import shutil
import subprocess
import sys

from support.paths import ROOT

PAGE = ROOT / "docs" / "examples" / "judge.md"


def test_the_example_ends_as_its_page_says(workdir):
    """Every command of the page is run. One that is to exit with another code than 0 says so."""
    blocks = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    first, *lines = "".join(blocks).splitlines()
    assert first == "oloproof init demo --example judge && cd demo"
    assert workdir.cli("init", "--example", "judge").code == 0
    for line in lines:
        program, *words = shlex.split(line, comments=True)
        if program == "oloproof":
            done, said = workdir.cli(*words), re.search(r"# exit (\d)(?:: (\w+))?", line)
            assert done.code == (int(said[1]) if said else 0), line + done.out + done.err
            assert ((said and said[2]) or "") in done.out
        elif program == "python":
            subprocess.run([sys.executable, *words], cwd=workdir.path, check=True)
        elif program == "echo":
            assert words[1] == ">>"
            with (workdir.path / words[2]).open("a") as file:
                print(words[0], file=file)
        else:
            assert (program, *words) == ("rm", "-r", ".oloproof")
            shutil.rmtree(workdir.path / ".oloproof")
    assert [line.split("  ")[0] for line in lines[-2:]] == ["rm -r .oloproof", "oloproof gate"]
