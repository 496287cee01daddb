from augury_core.store.recordings import RECORDER
from tests.support.mock_model import error


def say(shell, text, cell_id, flags="-s chat"):
    shell.run(f"%%augury {flags}\n{text}", text.upper(), cell_id=cell_id)
    return shell.sent


def test_cells_of_one_conversation_share_it_and_others_do_not(shell):
    say(shell, "one", "a")
    assert say(shell, "apart", "b", "-s other") == ["apart"]
    assert say(shell, "alone", "c", "") == ["alone"]
    assert say(shell, "two", "d") == ["one", "ONE", "two"]


def test_an_edited_cell_replaces_its_exchange_and_drops_the_later_ones(shell):
    for text, cell_id in (("one", "a"), ("draft", "b"), ("three", "c")):
        say(shell, text, cell_id)
    assert say(shell, "two", "b") == ["one", "ONE", "two"]
    assert say(shell, "four", "d") == ["one", "ONE", "two", "TWO", "four"]
    assert say(shell, "three", "c")[-3:] == ["four", "FOUR", "three"]


def test_a_cell_that_leaves_the_conversation_takes_its_draft_along(shell):
    say(shell, "one", "a")
    say(shell, "draft", "b")
    shell.run("x = 1", cell_id="b")
    assert say(shell, "two", "c") == ["one", "ONE", "two"]


def test_a_loop_in_one_cell_goes_on_and_is_replaced_as_a_whole(shell):
    cell = "for word in 'xy':\n    %augury ask -s chat {word}"
    for _ in range(2):
        shell.run(cell, "X", "Y", cell_id="a")
        assert shell.sent == ["x", "X", "y"]


def test_a_failed_cell_does_not_shift_the_others(shell):
    say(shell, "one", "a")
    assert shell.attempt("%%augury -s chat\nlost", error(400, "No."), cell_id="b").error
    say(shell, "three", "c")
    assert say(shell, "again", "c") == ["one", "ONE", "again"]


def test_without_cell_ids_the_same_words_go_on(shell):
    say(shell, "more", None)
    assert say(shell, "more", None) == ["more", "MORE", "more"]


def test_a_conversation_keeps_its_model_until_another_is_named(shell):
    say(shell, "one", "a", "-s chat -m openai:first")
    say(shell, "two", "b")
    assert len(say(shell, "three", "c", "-s chat -m openai:second")) == 5
    assert [request.body["model"] for request in shell.mock.requests] == ["first", "first", "second"]


def test_a_conversation_is_not_silently_lost_to_another_agent(shell):
    shell.run("from augury_nb import Auggie; agent = Auggie()")
    say(shell, "one", "a")
    assert "%augury reset chat" in shell.attempt("%%augury -s chat -m agent\ntwo", cell_id="b").printed
    assert say(shell, "anew", "a", "-s chat -m agent") == ["anew"]


def test_reset_forgets_one_conversation_or_all(shell):
    say(shell, "one", "a")
    say(shell, "uno", "b", "-s other")
    assert shell.run("%augury reset chat").printed == "Forgot chat.\n"
    assert say(shell, "two", "c") == ["two"]
    assert say(shell, "dos", "d", "-s other") == ["uno", "UNO", "dos"]
    shell.run("%augury reset")
    assert say(shell, "tres", "e", "-s other") == ["tres"]


def models(shell):
    return [request.body["model"] for request in shell.mock.requests]


def test_a_model_that_is_taken_out_of_a_cell_is_taken_back(shell):
    say(shell, "one", "a", "-s chat -m openai:first")
    say(shell, "two", "b", "-s chat -m openai:other")
    say(shell, "two", "b")
    say(shell, "one", "a")
    assert models(shell) == ["first", "other", "first", "mock"]


def test_a_cell_that_fails_leaves_neither_its_words_nor_its_model(shell):
    say(shell, "one", "a")
    failing = "%%augury -s chat -t int -m openai:other\nlost"
    assert shell.attempt(failing, *["No idea."] * 4, cell_id="b").error
    assert say(shell, "two", "c") == ["one", "ONE", "two"]
    assert models(shell)[-1] == "mock"


def test_choices_in_another_order_find_their_recording(shell):
    cells = [
        "%%augury -t Literal[labels] -o value\nWell?",
        "%%augury team -t Literal[labels] -o session --wait\ntask: Well?\nagents: [{id: a}]",
    ]
    shell.mock.reply = '"yes"'
    for mode, labels in (("on", ["yes", "no"]), ("only", ["no", "yes"])):
        RECORDER.__init__()
        shell.run(f"%augury replay {mode} runs.jsonl\nlabels = {labels}")
        for cell in cells:
            shell.run(cell)
        assert shell.run("value, session.result.value").value == ("yes", "yes")
