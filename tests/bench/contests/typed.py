"""Labelling reviews with one pydantic model: a call at a time, and many rows at once."""

import asyncio
from typing import Literal

from pydantic import BaseModel

from tests.bench.contests.stopwatch import KEY, URL, play, stopwatch

CONCURRENCY = 64
PROMPT = "Classify review {number}: The battery died after two days, and the parcel came a week late."


class Label(BaseModel):
    number: int
    sentiment: Literal["positive", "neutral", "negative"]
    score: float
    topics: list[str]


def calls(contestant, count):
    ask = _ONE[contestant]()
    play("label")
    for prompt in _prompts(20):
        ask(prompt)
    prompts = _prompts(count)
    with stopwatch("label") as measured:
        labels = [ask(prompt) for prompt in prompts]
    assert all(isinstance(label, Label) for label in labels)
    assert [label.number for label in labels] == list(range(count)) and measured["calls"] == count
    return measured


async def rows(contestant, count, delay):
    numbers_of = _MANY[contestant]()
    play("label", delay=delay)
    await numbers_of(CONCURRENCY)
    with stopwatch("label", delay=delay) as measured:
        numbers = await numbers_of(count)
    assert numbers == list(range(count)) and measured["calls"] == count
    return measured


def _prompts(count):
    return [PROMPT.format(number=number) for number in range(count)]


def _workers(asks):
    """Labels rows with one worker for each of ``asks``."""

    async def numbers_of(count):
        waiting, numbers = enumerate(_prompts(count)), [None] * count

        async def work(ask):
            for row, prompt in waiting:
                numbers[row] = (await ask(prompt)).number

        await asyncio.gather(*map(work, asks))
        return numbers

    return numbers_of


def _augury_one():
    from augury_core import Auggie

    agent = Auggie(model="openai:mock")
    return lambda prompt: agent.run(prompt, return_type=Label)


def _augury_many():
    import pandas as pd

    from augury_core import Auggie

    agent = Auggie(model="openai:mock")

    async def numbers_of(count):
        frame = pd.DataFrame({"id": range(count)})
        labelled = await agent.amap(frame, PROMPT.format(number="{id}"), Label, concurrency=CONCURRENCY)
        return labelled["number"].tolist()

    return numbers_of


_FORMAT = {"type": "json_schema", "json_schema": {"name": "Label", "schema": Label.model_json_schema()}}
_HEADERS = {"Authorization": f"Bearer {KEY}"}


def _post(client, prompt):
    body = {"model": "mock", "messages": [{"role": "user", "content": prompt}], "response_format": _FORMAT}
    return client.post(f"{URL}/chat/completions", json=body, headers=_HEADERS)


def _read(response):
    return Label.model_validate_json(response.raise_for_status().json()["choices"][0]["message"]["content"])


def _httpx_one():
    import httpx

    client = httpx.Client()
    return lambda prompt: _read(_post(client, prompt))


def _httpx_many():
    import httpx

    context = httpx.create_ssl_context()

    def worker():
        client = httpx.AsyncClient(verify=context)  # One pool for all the workers is slower.

        async def ask(prompt):
            return _read(await _post(client, prompt))

        return ask

    return _workers([worker() for _ in range(CONCURRENCY)])


def _instructor(asynchronous=False):
    import instructor

    client = instructor.from_provider("openai/mock", async_client=asynchronous, base_url=URL)
    return lambda prompt: client.create(response_model=Label, messages=[{"role": "user", "content": prompt}])


def _chatlas_one():
    from chatlas import ChatOpenAICompletions

    chat = ChatOpenAICompletions(model="mock", base_url=URL)

    def ask(prompt):
        chat.set_turns([])
        return chat.chat_structured(prompt, data_model=Label)

    return ask


def _chatlas_many():
    from chatlas import ChatOpenAICompletions, parallel_chat_structured

    chat = ChatOpenAICompletions(model="mock", base_url=URL)

    async def numbers_of(count):
        results = await parallel_chat_structured(
            chat, _prompts(count), Label, max_active=CONCURRENCY, rpm=10**9
        )
        return [result.data.number for result in results]

    return numbers_of


def _pydantic_ai_one():
    from pydantic_ai import Agent

    agent = Agent("openai-chat:mock", output_type=Label)
    return lambda prompt: agent.run_sync(prompt).output


def _pydantic_ai_many():
    from pydantic_ai import Agent

    agent = Agent("openai-chat:mock", output_type=Label)

    async def ask(prompt):
        return (await agent.run(prompt)).output

    return _workers([ask] * CONCURRENCY)


_ONE = {
    "Augury": _augury_one,
    "httpx": _httpx_one,
    "instructor": _instructor,
    "chatlas": _chatlas_one,
    "pydantic-ai": _pydantic_ai_one,
}
_MANY = {
    "Augury": _augury_many,
    "httpx": _httpx_many,
    "instructor": lambda: _workers([_instructor(asynchronous=True)] * CONCURRENCY),
    "chatlas": _chatlas_many,
    "pydantic-ai": _pydantic_ai_many,
}
