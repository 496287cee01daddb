"""``%%augury team`` and ``%augury team FILE``, and reopening a stored session."""

import json
import re
from dataclasses import replace
from typing import Any

import augury_core as core  # Its names load at first use, so one agent does not pay for importing teams.
from augury_core.errors import ValidationError, warn
from augury_core.events import FINISHED
from augury_core.runtime import frontend
from augury_nb.kernel import shell
from augury_nb.kernel.shell import Cell
from augury_nb.magics.command import FUNCTION, KERNEL, OUT, TYPE, Flag, MagicCall
from augury_nb.magics.template import fill
from augury_nb.widgets.value import hide_result

WAIT = Flag("--wait", "keep the cell running until the turn ends; the buttons still work")
BACKGROUND = Flag("--background", "run on a thread of its own, so that a busy cell does not pause it")
DEMO = Flag("--demo", "allow scripted agents")
FLAGS = (OUT, TYPE, FUNCTION, KERNEL, BACKGROUND, WAIT)

_BRACED_TASK = re.compile(r"^(task:[ \t]+)(\{.*?)[ \t\r]*$", re.M)


def team_cell(call: MagicCall) -> "core.Session":
    # To YAML, `task: {goal}` is a mapping. A task never is one.
    text = _BRACED_TASK.sub(lambda task: task[1] + json.dumps(task[2], ensure_ascii=False), call.body)
    padding = "\n" * call.cell.body_line  # So that an error's line is the cell's line.
    return _start(call, core.Team.from_yaml(padding + text, demo=DEMO in call.arguments), "")


def team_file(call: MagicCall) -> "core.Session":
    return _start(call, core.Team.load(call.operand, demo=DEMO in call.arguments), call.body)


def resume(call: MagicCall) -> "core.Session":
    name = call.operand
    options = _options(call)
    session, _ = call.agents.sessions.get(name, (None, None))
    if session is None or not session.snapshot().running:
        if session is not None:
            call.agents.close(name)
        session = core.Session.open(name, **options)
        _keep(call, session, Cell())
    return _present(call, session, reopened=True)


def _start(call: MagicCall, team: "core.Team", task: str) -> "core.Session":
    filled = fill(task or team.config.task or "", call.variables)
    if filled.images:
        raise ValidationError("A team's task cannot hold a picture. Have %%augury put it into words first.")
    options = _options(call)
    filled.report()
    call.agents.close_replaced(call.cell)
    session = _on_the_kernels_model(call, team).start(filled.text or None, **options)
    _keep(call, session, call.cell)
    return _present(call, session)


def _keep(call: MagicCall, session: "core.Session", cell: Cell) -> None:
    session.type_name = call.arguments.one(TYPE) or session.type_name  # For the line that resumes it.
    call.agents.sessions[session.id] = session, cell


def _options(call: MagicCall) -> dict[str, Any]:
    background = BACKGROUND in call.arguments
    return {"return_type": call.return_type(), "functions": call.functions(), "background": background}


def _on_the_kernels_model(call: MagicCall, team: "core.Team") -> "core.Team":
    """``team``, where each agent that names no model has that of ``%augury model``."""
    from augury_core.team.file.load import from_mapping
    from augury_core.team.file.variables import escape

    model = call.agents.model
    lacking = [n for n, agent in enumerate(team.config.agents) if not (agent.model or agent.backend)]
    if not (model and lacking):
        return team
    if isinstance(call.variables.get(model), core.Auggie):
        # Its model's name alone would send the team to another server than the variable's own.
        raise ValidationError(
            f"The kernel's model is the variable {model}, which a team cannot use. "
            f"Name a model for the agent {team.config.agents[lacking[0]].id}, or run %augury model default."
        )
    agents = [
        agent | {"model": escape(model)} if n in lacking else agent
        for n, agent in enumerate(team.file.raw["agents"])
    ]
    file = from_mapping(team.file.raw | {"agents": agents})
    code = {agent.id: agent.model_settings().model for agent in team.config.agents if agent.code_name}
    return core.Team(replace(team.file, raw=file.raw, config=file.config.with_models(code)), demo=team.demo)


def _present(call: MagicCall, session: "core.Session", *, reopened: bool = False) -> "core.Session":
    call.bind(session)  # Before the wait, so that the session is still at hand after an interrupt.
    frontend.current().show(session)
    if WAIT in call.arguments:
        now = session.snapshot()
        if reopened and not now.running and now.reason not in FINISHED:
            session.resume()
        if not (result := session.wait()).has_value:
            warn(f"The team ended as {result.reason}, and its value is None in the cells that run next.")
        if shell.kernel() is None:  # A terminal cannot bring what it printed up to date.
            frontend.current().show(session)
    if call.displayed:
        hide_result(session)
    return session
