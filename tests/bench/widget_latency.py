"""How long a new message takes to show in real JupyterLab, at 10,000 messages and at 100.

    python -m tests.bench.widget_latency

Each time runs from just before ``session.send`` in the kernel until the message is in the browser's page. The
one agent is scripted, and its script has run out, so no model is involved.
"""

import statistics

from playwright.sync_api import expect

from tests.support.jupyterlab import Lab

SIZES = (100, 10_000)
SAMPLES = 60

FILL = """
import asyncio, time
from augury_core import Team

text = "Message {{}}: the cache keeps a reference to **every** request, so `seen` grows without a bound."
calls = [
    {{"name": "send_message", "arguments": {{"thread": "human", "content": text.format(number)}}}}
    for number in range(100)
]
agent = {{"id": "writer", "backend": {{"type": "fake", "script": [{{"tool_calls": calls}}]}}}}
session = Team.from_dict({{"task": "Fill the view", "agents": [agent]}}, demo=True).start()
for number in range(100, {size}):
    session.send(text.format(number))
session.wait()
session
"""
SEND = f"""
for _ in range({SAMPLES}):
    await asyncio.sleep(0.2)
    session.send(f"sent at {{time.time() * 1000:.0f}} ms")
"""
WATCH = r"""feed => {
    window.delays = new Map();
    new MutationObserver(changes => {
        const now = Date.now();
        for (const node of changes.flatMap(change => [...change.addedNodes]))
            for (const [, sent] of node.textContent.matchAll(/sent at (\d+) ms/g))
                if (!delays.has(sent)) delays.set(sent, now - sent);
    }).observe(feed, {childList: true, subtree: true});
}"""


def delays(lab, size):
    notebook = lab.open([FILL.format(size=size), SEND])
    notebook.run(0)
    expect(notebook.prompt(0)).to_have_text("[1]:")
    expect(notebook.output(0).locator(".aug-live .aug-message").last).to_be_visible()
    notebook.output(0).locator(".aug-feed").evaluate(WATCH)
    notebook.run(1)
    lab.page.wait_for_function(f"delays.size === {SAMPLES}", polling=500)
    measured = lab.page.evaluate("[...delays.values()]")
    lab.clear()
    return measured


def main():
    lab = Lab()
    try:
        measured = {size: delays(lab, size) for size in SIZES}
    finally:
        lab.close()
    for size, times in measured.items():
        median, p95 = statistics.median(times), statistics.quantiles(times, n=20)[-1]
        print(f"{size:>6,} messages: median {median:.0f} ms, 95th percentile {p95:.0f} ms")
    few, many = (statistics.median(times) for times in measured.values())
    print(f"ratio of the medians: {many / few:.2f}")


if __name__ == "__main__":
    main()
