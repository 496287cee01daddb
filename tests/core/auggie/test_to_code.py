import json
import subprocess
import sys

import nbformat
import pytest

from augury_core import AugmentVerificationError
from augury_core.auggie.program_check import problems
from augury_core.auggie.to_code import main, to_code
from tests.support.mock_model import last_text

HEAD = "from auggie_sdk import Auggie\nagent = Auggie()\n"
GOOD = '''\
import os.path
import pandas as pd
from dataclasses import dataclass
from auggie_sdk import Auggie
from auggie_sdk.exceptions import AugmentError

@dataclass
class Finding:
    path: str

def fix(agent: Auggie, finding):
    with agent.session(finding.path) as session:
        session.run(f"""Fix:
```
{os.path.basename(finding.path)}
```
""", success_criteria=["Tests pass"])

if __name__ == "__main__":
    open("ran", "w").close()
    with Auggie(workspace_root=".") as agent:
        try:
            print(pd.Series([fix(agent, f) for f in agent.run("Find", list[Finding])]), agent.timeout)
        except AugmentError as error:
            print(error)
'''


def answer(program):
    return json.dumps({"result": program})


@pytest.fixture
def folder(mock, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in (mock.environment() | {"AUGURY_MODEL": "openai:mock"}).items():
        monkeypatch.setenv(name, value)
    (tmp_path / "task.txt").write_text("Fix the café code.", encoding="utf-8-sig")
    return tmp_path


@pytest.mark.parametrize(
    ("program", "problem"),
    [
        ("def (", "does not compile"),
        (HEAD + "return 1", "does not compile"),
        (HEAD + "def f():\n    return Finding", "Finding is not defined"),
        (HEAD + "from auggie_sdk import Team", "has no Team"),
        (HEAD + "from auggie_sdk.context import DirectContext", "no module auggie_sdk.context"),
        (HEAD + "import no_such_package", "not installed"),
        (HEAD + "import json\njson.parse('1')", "json has no parse"),
        (HEAD + "agent.ask('x')", "agent has no ask"),
        (HEAD + "agent.run('x', result_type=int)", "result_type"),
        (HEAD + "with agent.session() as s:\n    s.send('x')", "s has no send"),
        (HEAD + "Auggie().ask('x')", "has no ask"),
        ("import auggie_sdk\nauggie_sdk.Agent(folder='.')", "folder"),
        ("print(1)", "never makes an agent"),
    ],
)
def test_a_fault_is_found(program, problem):
    (found,) = problems(program)
    assert problem in found


@pytest.mark.parametrize("spelling", ["{}", "```python\n{}```", "Here:\n```python\n{}```\nEnjoy."])
def test_a_faulty_program_goes_back_for_repair(agent, mock, spelling):
    mock.queue(answer(HEAD + "agent.ask('x')"), answer(spelling.format(GOOD)))
    assert to_code("Fix it all.", agent) == GOOD
    assert "Fix it all." in last_text(mock.requests[0].body)
    assert "agent has no ask" in last_text(mock.requests[1].body)


def test_a_program_that_stays_faulty_is_an_error(agent, mock):
    mock.reply = answer("def (")
    with pytest.raises(AugmentVerificationError, match="does not compile"):
        to_code("Fix it all.", agent)


def test_the_module_writes_the_program_and_never_runs_it(folder, mock):
    mock.queue(answer(GOOD))
    subprocess.run([sys.executable, "-m", "auggie_sdk.prompt_to_code", "task.txt"], check=True)
    assert (folder / "task.py").read_text() == GOOD
    assert "\nFix the café code.\n" in last_text(mock.requests[0].body)
    assert not (folder / "ran").exists()


def test_an_ipynb_output_is_a_valid_notebook(folder, mock):
    mock.queue(answer(GOOD))
    assert main(["task.txt", "-o", "out.ipynb", "-m", "openai:other"]) == 0
    notebook = nbformat.read(folder / "out.ipynb", 4)
    nbformat.validate(notebook)
    assert notebook.cells[0].source == GOOD.rstrip()
    assert mock.requests[0].body["model"] == "other"


def test_a_file_is_replaced_only_when_asked(folder, mock, capsys):
    (folder / "task.py").write_text("mine")
    assert main(["task.txt"]) == 1
    assert "--force" in capsys.readouterr().err
    assert not mock.requests
    mock.queue(answer(GOOD))
    assert main(["task.txt", "--force"]) == 0
    assert (folder / "task.py").read_text() == GOOD


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.txt"], "Cannot read"),
        (["empty.txt"], "empty"),
        (["wide.txt"], "UTF-8"),
        (["task.txt", "-o", "no/where.py"], "folder that exists"),
        (["task.txt", "-o", "task.txt", "--force"], "exists"),
    ],
)
def test_a_bad_file_is_named_before_any_call(folder, mock, capsys, arguments, cause):
    (folder / "empty.txt").touch()
    (folder / "wide.txt").write_text("Go", encoding="utf-16")
    assert main(arguments) == 1
    assert cause in capsys.readouterr().err
    assert not mock.requests
