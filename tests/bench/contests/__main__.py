"""A contestant's process: ``python -m tests.bench.contests MODULE.FUNCTION CONTESTANT JSON``.

These modules run in the peers' environments too, so each contestant imports its library for itself.
"""

import asyncio
import importlib
import inspect
import json
import sys

contest, contestant, arguments = sys.argv[1:]
module, function = contest.split(".")
run = getattr(importlib.import_module(f"tests.bench.contests.{module}"), function)
measured = run(contestant, **json.loads(arguments))
print(json.dumps(asyncio.run(measured) if inspect.iscoroutine(measured) else measured))
