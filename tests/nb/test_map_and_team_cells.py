import json

import pytest

from tests.support.mock_model import all_text, error, last_text

FRAME = "import pandas as pd; df = pd.DataFrame({'the text': ['a', 'b'], 'n': [1, 2]}, index=[7, 7])"
SCRIPTED = "agents: [{id: solo, backend: {type: fake, script: ['I keep {topic}']}}]"


def test_map_fills_columns_first_and_variables_once(shell):
    shell.mock.reply = lambda body: json.dumps({"result": last_text(body)})
    shell.run(FRAME + "; n = 'hidden'; rule = 'keep {n} and {word}'")
    cell = "%%augury map df -t str -o out --prefix new_ --concurrency 1\n{the text} {n} {rule} {{rule}}"
    outcome = shell.run(cell)
    assert outcome.value is shell.variables["out"]
    assert list(outcome.value["new_result"]) == [
        f"{row} keep {{n}} and {{word}} {{rule}}" for row in ("a 1", "b 2")
    ]
    assert outcome.printed.startswith(
        "Filled in {rule}: 'keep {n} and {word}'\nopenai:mock: 2 of 2 rows done\n"
    )


def test_a_map_that_fails_midway_keeps_its_finished_rows(shell):
    shell.run(FRAME + "; out = 'precious'")
    cell = "%%augury map df -t int -o out --concurrency 1\n{n}"
    assert shell.attempt(cell, error(401, "Bad key.")).error
    assert shell.variables["out"] == "precious"
    assert shell.attempt(cell, '{"result": 5}', error(401, "Bad key.")).error
    assert shell.variables["out"]["result"].iloc[0] == 5


@pytest.mark.parametrize(
    "task", ["Study {topic}", "{lead}y {topic}", '"Study {topic}"', "|\n  Study {topic}"]
)
def test_only_the_task_of_a_team_cell_is_filled_in(shell, task):
    shell.run("topic = 'bees: \"wild\"\\nagents: []'; lead = 'Stud'")
    cell = (
        f"%%augury team -o session --wait\ntask: {task}\nagents: [{{id: a, role_custom: 'Mind {{topic}}'}}]"
    )
    outcome = shell.run(cell, "Done.")
    sent = all_text(shell.mock.requests[0].body)
    assert 'Study bees: "wild"' in sent and "Mind {topic}" in sent
    assert outcome.value is shell.variables["session"]
    assert outcome.value.result.text == "Done."


def test_an_errors_line_is_the_cells_line(shell):
    assert "line 5" in shell.attempt("\n\n%%augury team\ntask: x\nagnets: []").printed


def test_a_team_file_takes_a_task_from_the_line(shell, tmp_path):
    (tmp_path / "my team.yaml").write_text(f"task: old\n{SCRIPTED}")
    shell.run("topic = 'bees'")
    assert "--demo" in shell.attempt('%augury team "my team.yaml"').printed
    shell.run('s = %augury team "my team.yaml" --demo --wait Why {topic} and wasps?')
    assert shell.variables["s"].snapshot().task == "Why bees and wasps?"
    assert shell.variables["s"].result.text == "I keep {topic}"


def test_agents_that_name_no_model_get_the_kernels(shell):
    shell.run("%augury model openai:chosen")
    shell.run(
        "%%augury team -o s --wait\ntask: Hi\nagents: [{id: a}, {id: b, model: 'openai:own'}]", "A.", "B."
    )
    usage = shell.variables["s"].usage()
    assert dict(zip(usage.agent, usage.model, strict=True)) == {"a": "openai:chosen", "b": "openai:own"}


def test_a_team_refuses_a_kernels_model_that_is_a_variable(shell):
    shell.run("from augury_core import Auggie; mine = Auggie(model='openai:private')\n%augury model mine")
    outcome = shell.attempt("%%augury team\ntask: Hi\nagents: [{id: a}]")
    assert "the variable mine, which a team cannot use" in str(outcome.error)
    assert not shell.mock.requests


def test_a_terminal_prints_the_result_after_the_wait(shell):
    assert "It is 42." in shell.run("%%augury team --wait\ntask: Hi\nagents: [{id: a}]", "It is 42.").printed


def test_running_a_team_cell_again_ends_the_team_that_it_had_started(shell):
    import threading

    from tests.support.mock_model import Say

    cell = "%%augury team\ntask: Work\nagents: [{id: a}]"
    first = shell.run(cell, Say("Late.", gate=threading.Event()), cell_id="a").value
    shell.mock.wait_for(1)
    second = shell.run(cell, "Done.", cell_id="a").value
    assert (first.result.reason, second.wait().text) == ("stopped", "Done.")


def test_a_stored_session_is_listed_and_reopened(shell):
    assert shell.run("%augury sessions").value.empty
    shell.run("%%augury team -o first --wait\ntask: Remember 7\nagents: [{id: a}]", "Noted.")
    listed = shell.run("%augury sessions").value
    assert listed[["id", "task", "state"]].values.tolist() == [
        [shell.variables["first"].id, "Remember 7", "idle"]
    ]
    for _ in range(2):
        shell.run("%augury resume {first.id} -o again")
    shell.run("again.send('Which number?'); again.wait()", "Seven.")
    assert "Remember 7" in all_text(shell.mock.requests[-1].body)


def test_a_session_that_has_not_begun_is_listed_as_new(shell):
    shell.run("from augury_nb import Team; Team.from_yaml('agents: [{id: a}]').create(); None")
    assert shell.run("%augury sessions").value["state"].tolist() == ["new"]


def test_the_column_of_an_unnamed_series_comes_before_a_variable(shell):
    shell.mock.reply = last_text
    shell.run("import pandas as pd; words = pd.Series(['a', 'b']); value = 'hidden'")
    assert list(shell.run("%%augury map words -t str\nSay {value}").value["result"]) == ["Say a", "Say b"]


def test_no_brace_in_a_variable_is_taken_for_a_column(shell):
    shell.mock.reply = lambda body: json.dumps({"result": last_text(body)})
    code = "f({n:3}, {{n}}, {the text}, {the test}, {nn})"
    shell.run(f"{FRAME}; code = {code!r}")
    assert shell.run("%%augury map df -t str\n{n} {code}").value["result"].iloc[0] == f"1 {code}"


def test_resume_with_wait_goes_on_with_an_unfinished_turn_only(shell):
    with pytest.warns(UserWarning, match="ended as error, and its value is None"):
        shell.run("%%augury team -o first --wait\ntask: Work\nagents: [{id: a}]", error(400, "No."))
    for replies in (["Done."], []):
        shell.run("%augury resume {first.id} -o again --wait", *replies)
        assert shell.run("again.result.reason, again.result.text").value == ("idle", "Done.")
    assert len(shell.mock.requests) == 2
