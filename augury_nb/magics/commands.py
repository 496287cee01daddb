"""Every command of the magic. The help and tab completion are made from this list."""

from augury_nb.magics import ask, kernel_state, map, new_cell, replay, team
from augury_nb.magics.arguments import CRITERION, FUNCTION, KERNEL, MODEL, OUT, SESSION, TYPE
from augury_nb.magics.command import Command

_RUN_FLAGS = (TYPE, OUT, MODEL, FUNCTION, CRITERION, SESSION, KERNEL)
_SESSION_FLAGS = (OUT, TYPE, FUNCTION, KERNEL, team.BACKGROUND)

COMMANDS = (
    Command(
        "",
        "run the cell as a prompt, and return the value",
        ask.ask,
        cell=True,
        flags=_RUN_FLAGS,
        example="%%augury -t list[Incident] -o incidents\nList the incidents in this log: {log}",
    ),
    Command(
        "ask",
        "run the rest of the line as a prompt, and return the value",
        ask.ask,
        flags=_RUN_FLAGS,
        text="PROMPT",
        example="n = %augury ask -t int What is 15 + 27?",
    ),
    Command(
        "map",
        "run the cell once for each row, with {column} filled in",
        map.map_rows,
        cell=True,
        flags=(TYPE, OUT, MODEL, FUNCTION, CRITERION, *map.FLAGS),
        operand="FRAME",
        example="%%augury map tickets -t Label -o labelled\nClassify this ticket: {text}",
    ),
    Command(
        "team",
        "start the team that the cell describes, and show it live",
        team.team_cell,
        cell=True,
        flags=(*_SESSION_FLAGS, team.WAIT, team.DEMO),
        example="%%augury team -o session --wait\ntask: Explain {log}\nagents: [{id: writer}, {id: critic}]",
    ),
    Command(
        "team",
        "start the team of a file, on its own task or on TASK",
        team.team_file,
        flags=(*_SESSION_FLAGS, team.WAIT, team.DEMO),
        operand="FILE",
        text="[TASK]",
        example="%augury team review.yaml -o session Review {draft}",
    ),
    Command("sessions", "list the stored sessions of teams", kernel_state.sessions),
    Command("resume", "reopen a stored session", team.resume, flags=_SESSION_FLAGS, operand="ID"),
    Command(
        "model",
        "show the model, or set it for this kernel",
        kernel_state.model,
        operand="[MODEL]",
        choices=(kernel_state.DEFAULT,),
        example="%augury model openai:gpt-4o-mini\n%augury model default",
    ),
    Command("models", "list the models at hand", kernel_state.models),
    Command("reset", "forget a conversation of -s, or all of them", kernel_state.reset, operand="[SESSION]"),
    Command("transcript", "give this kernel's runs as a DataFrame", kernel_state.transcript),
    Command(
        "replay",
        "use recordings; MODE is on, only, refresh, save or off",
        replay.replay,
        operand="[MODE]",
        text="[FILE]",
        choices=replay.CHOICES,
        example="%augury replay on analysis.jsonl",
    ),
    Command(
        "fix",
        "repair the last cell that failed, into a new cell",
        new_cell.fix,
        flags=(MODEL,),
        text="[HINT]",
        example="%augury fix The dates are day first",
    ),
    Command(
        "code", "turn the prompt into a program, in a new cell", new_cell.code, cell=True, flags=(MODEL,)
    ),
    Command("cells", "put the code that you approved under --kernel into a new cell", new_cell.cells),
    Command("console", "show a form for running prompts", ask.console, flags=_RUN_FLAGS, text="[PROMPT]"),
)
