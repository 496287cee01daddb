"""What a ``map`` would use, worked out without a call."""

import json
import re
from dataclasses import dataclass, replace
from typing import Any

from augury_core import secrets
from augury_core.auggie.map import AgentRows
from augury_core.auggie.replay import Setting
from augury_core.auggie.run import Job
from augury_core.errors import printable
from augury_core.events import Prompted, Usage
from augury_core.models.backend import ModelRequest, Reply
from augury_core.models.http import access
from augury_core.models.http.schemas import instruction
from augury_core.models.providers import PROVIDERS
from augury_core.results import schemas
from augury_core.runtime.text import cut
from augury_core.step.conversation import Conversation
from augury_core.store.recordings import RECORDER
from augury_core.tools.tool import Toolset
from augury_core.transcript import labels
from augury_core.transcript.safe_html import escaped, with_fallback

_SHOWN, _FILE_TOKENS, _THOUGHT_TOKENS, _VERDICT_TOKENS = 3, 1500, 200, 40
_LONG_BASE64 = re.compile(r"([A-Za-z0-9+/]{40})[A-Za-z0-9+/=]{200,}")


@dataclass(frozen=True, repr=False)
class Estimate:
    """The calls, tokens and cost of a ``map``, and its first prompts. ``guesses`` says what is unsure."""

    model: str
    rows: dict[str, int]
    """How many are to be asked, and why the others are not."""
    calls: int
    input_tokens: int
    output_tokens: int
    cost: float | None
    """US dollars, or ``None`` where the model's price is unknown."""
    prompts: list[str]
    """The text of the first calls: the system prompt, each example and its value, and then the row."""
    requests: list[dict[str, Any]]
    """Their HTTP bodies, which also have the schema and the tools. Empty for a model that is no HTTP API."""
    guesses: list[str]

    def _figures(self) -> dict[str, str]:
        return {
            "Rows": ", ".join(f"{number:,} {fate}" for fate, number in self.rows.items()),
            "Calls": f"{self.calls:,} to {self.model}",
            "Tokens": f"about {self.input_tokens:,} in and {self.output_tokens:,} out",
            "Cost": "unknown" if self.cost is None else f"about {labels.cost(Usage(cost=self.cost))}",
        }

    def __repr__(self) -> str:
        lines = [f"{name}: {text}" for name, text in self._figures().items()]
        lines += [f"- {guess}" for guess in self.guesses]
        lines += [f"First prompt:\n{cut(prompt, 2000)}" for prompt in self.prompts[:1]]
        return printable("\n".join(["Estimate (no call was made)", *lines]))

    def _repr_html_(self) -> str:
        def folded(title: str, text: str, shown: bool) -> str:
            style = "white-space:pre-wrap;margin:4px 0 8px 14px;max-height:260px;overflow:auto"
            body = f'<pre style="{style}">{escaped(cut(text, 20_000))}</pre>'
            return f"<details{' open' * shown}><summary>{title}</summary>{body}</details>"

        row = '<div><b style="display:inline-block;width:5em">{}</b> {}</div>'
        figures = "".join(row.format(name, escaped(text)) for name, text in self._figures().items())
        guesses = "".join(f"<div>{escaped(guess)}</div>" for guess in self.guesses)
        sent = [folded(f"Prompt {n}", prompt, n == 1) for n, prompt in enumerate(self.prompts, 1)]
        for body in self.requests[:1]:
            text = _LONG_BASE64.sub(r"\1…", json.dumps(body, indent=1, ensure_ascii=False))
            sent.append(folded("The whole first request", text, False))
        page = (
            '<div class="mathjax_ignore tex2jax_ignore" style="font-size:13px">'
            "<div><b>Estimate</b> (no call was made)</div>"
            f'<div style="margin:6px 0">{figures}</div>'
            f'<div style="opacity:.7;font-size:12px;margin-bottom:6px">{guesses}</div>{"".join(sent)}</div>'
        )
        return with_fallback(page, repr(self))


def estimate(plan: AgentRows) -> Estimate:
    batch, job, setup = plan.batch, plan.job, plan.executor.setup
    plan.setting, progress = Setting(job, setup), batch.progress
    asked = batch.dry_run(plan.keys)
    tools = [tool.spec for tool in {**setup.tools, **job.functions}.values() if not isinstance(tool, Toolset)]
    thinks, schema = job.result_type.thinks(job.think), job.result_type.answer.schema or {}
    judged = [criterion for criterion in job.criteria if isinstance(criterion, str)]
    system, answer = setup.system(job), job.result_type.answer
    fixed = _tokens(system, instruction(answer), *(f"{tool.description}{tool.parameters}" for tool in tools))
    written = _value_tokens(schema, schema) + _THOUGHT_TOKENS * thinks
    read = 0
    for prompt in asked:
        examples = (text for pair in plan.parts(prompt, read=False)["examples"] for text in pair)
        read += fixed + _tokens(prompt.text, *examples) + _FILE_TOKENS * len(prompt.files)
    if judged:  # A second call reads it all again, and gives a verdict.
        read, written = 2 * read + len(asked) * (written + _tokens(*judged)), written + _VERDICT_TOKENS
    calls = job.samples * len(asked) * (2 if judged else 1)
    read, written = job.samples * read, job.samples * len(asked) * written
    # Priced by the call, since some prices rise with the length of a prompt.
    mean: Any = (read / (calls or 1), None, written / (calls or 1))
    each = setup.prices.charged(Reply(usage=Usage(*mean))).cost if calls else 0.0
    first = [_request(system, job.for_row(**plan.parts(prompt)), tools) for prompt in asked[:_SHOWN]]
    bodies = []
    if provider := PROVIDERS.get(setup.choice.prefix):
        keyless = replace(setup.settings, api_key=None, api_key_env="")
        backend = access.backend(provider, setup.choice.model.partition(":")[2], keyless)
        bodies = [json.loads(secrets.mask(backend.encoded(request, set())[0].decode())) for request in first]
    others = {"from the checkpoint": progress.reused, "with no input or an unreadable file": progress.failed}
    others["equal to another"] = progress.total - len(asked) - sum(others.values())
    has_files, majority = any(prompt.files for prompt in asked), job.samples // 2 + 1
    has_servers = any(isinstance(tool, Toolset) for tool in job.functions.values())
    guesses = {
        "Tokens and cost are guesses: four bytes a token, an answer's length by its type, no cache.": True,
        "The model is also told the type. That is counted, and is not among the prompts.": schema,
        "A reply that does not fit the type or a criterion adds a call.": True,
        f"Thinking is guessed at {_THOUGHT_TOKENS} tokens a call.": thinks,
        f"A picture or PDF is guessed at {_FILE_TOKENS:,} tokens, about one page.": has_files,
        f"Every sample is counted, but a row ends after {majority} if they agree.": majority > 1,
        "Each round of tool calls adds a call.": tools or job.functions,
        "No MCP server was started, so its tools and the checkpoint are left out.": has_servers,
        "An ACP agent adds a prompt and calls of its own.": setup.choice.brings_tools,
        "Rows that the recording can replay are counted as calls.": RECORDER.mode in ("on", "only"),
        "The budget is not applied to these figures.": batch.options["budget"],
        f"The price of {progress.model} is not known. Give the agent prices=.": each is None,
    }
    return Estimate(
        progress.model,
        {"to ask": len(asked)} | {fate: rows for fate, rows in others.items() if rows},
        calls,
        read,
        written,
        None if each is None else each * calls,
        [secrets.mask("\n\n".join(filter(None, [r.system, *(e.text for e in r.history)]))) for r in first],
        bodies,
        [guess for guess, applies in guesses.items() if applies],
    )


def _request(system: str, job: Job, tools: Any) -> ModelRequest:
    talk, wanted = Conversation(), job.result_type
    talk.apply(Prompted(agent="", text=job.instruction, images=job.images, examples=job.examples))
    request = ModelRequest(system, talk.history, "", job.timeout, tools, wanted.answer, (), False)
    thinks, sample = wanted.thinks(job.think), int(job.samples > 1)
    return replace(request, think=thinks, logprobs=job.confidence, sample=sample)


def _tokens(*texts: str) -> int:
    """With a few for each text's place in the request."""
    return sum(len(text.encode(errors="replace")) // 4 + 4 for text in texts if text)


def _value_tokens(schema: Any, root: schemas.Schema, depth: int = 4) -> int:
    """Free text is taken for a sentence, and a list for three items."""
    branch = next(iter(schemas.not_null(schema, root)), {})
    if depth and (fields := branch.get("properties")):
        return sum(_tokens(name) + _value_tokens(part, root, depth - 1) for name, part in fields.items())
    if depth and "items" in branch:
        return 3 * _value_tokens(branch["items"], root, depth - 1)
    return 30 if schemas.is_free_text(branch) else 6
