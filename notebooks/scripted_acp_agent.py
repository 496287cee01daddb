"""A scripted ACP agent for 09-acp-agents.ipynb. It is no model, runs nothing, and its answer is made up.

The protocol is JSON-RPC, with one message on each line of stdin and stdout.
"""

import json
import sys

CALL = {"toolCallId": "tests", "title": "pytest -q", "kind": "execute", "rawInput": {"command": "pytest -q"}}
OPTIONS = [
    {"optionId": "yes", "name": "Allow", "kind": "allow_once"},
    {"optionId": "no", "name": "Reject", "kind": "reject_once"},
]
FAILURES = [{"test": "test_refund", "cause": "The total is rounded before tax."}]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(session, kind, /, **fields):
    send(method="session/update", params={"sessionId": session, "update": {"sessionUpdate": kind, **fields}})


def begin_turn(prompt_id, session):
    """Ask for permission. The request's id is the session's, so that the answer finds its turn."""
    prompts[session] = prompt_id
    update(session, "tool_call", **CALL, status="pending")
    question = {"sessionId": session, "toolCall": CALL, "options": OPTIONS}
    send(id=session, method="session/request_permission", params=question)


def end_turn(session, allowed):
    if allowed:
        output = [{"type": "content", "content": {"type": "text", "text": "1 failed, 23 passed"}}]
        update(session, "tool_call_update", toolCallId="tests", status="completed", content=output)
        answer = f"<augment-agent-result>{json.dumps(FAILURES)}</augment-agent-result>"
        update(session, "agent_message_chunk", content={"type": "text", "text": answer})
    send(id=prompts.pop(session), result={"stopReason": "end_turn"})


prompts = {}
for line in sys.stdin:
    match json.loads(line):
        case {"method": "initialize", "id": number}:
            send(id=number, result={"protocolVersion": 1, "agentCapabilities": {}})
        case {"method": "session/new", "id": number}:
            send(id=number, result={"sessionId": f"session-{number}"})
        case {"method": "session/prompt", "id": number, "params": {"sessionId": session}}:
            begin_turn(number, session)
        case {"id": session, "result": {"outcome": outcome}}:
            end_turn(session, outcome.get("optionId") == "yes")
        case {"method": _, "id": number}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
