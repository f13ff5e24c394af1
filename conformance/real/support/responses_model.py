"""A mock of OpenAI's Responses API that makes a fixed list of tool calls, one each turn."""

import json
from collections.abc import Sequence
from typing import Any

from support.http import NOT_FOUND, Response
from support.model import FINAL_WORDS, Step


class ScriptedResponses:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._results: dict[str, str] = {}

    def results(self) -> list[str]:
        """What the agent showed the model as each step's result, as JSON text."""
        return list(self._results.values())

    def respond(self, path: str, body: bytes) -> Response:
        if path != "/v1/responses":
            return NOT_FOUND
        if not body:
            # Codex tries a WebSocket first, and this status makes it fall back to POST.
            return Response("no WebSocket", status=426)
        request = json.loads(body)
        for item in request["input"]:
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                self._results[item["call_id"]] = json.dumps(item["output"])
        in_code_mode = any(item.get("type") == "additional_tools" for item in request["input"])
        return _stream(self._next_item(_functions(request.get("tools", [])), in_code_mode))

    def _next_item(self, offered: dict[str, dict[str, str]], in_code_mode: bool) -> dict[str, Any]:
        number = len(self._results)
        if number >= len(self._steps):
            return _message(FINAL_WORDS)
        step = self._steps[number]
        if in_code_mode:
            # Codex's newer models reach every tool from a script.
            script = f"text(await tools.{step.tool}({json.dumps(step.arguments)}))"
            return {
                "type": "custom_tool_call",
                "call_id": f"call_step{number}",
                "name": "exec",
                "input": script,
            }
        if step.tool not in offered:
            return _message(f"{step.tool} is not among {sorted(offered)}")
        call = {"call_id": f"call_step{number}", "arguments": json.dumps(step.arguments)}
        return {"type": "function_call", **call, **offered[step.tool]}


def _functions(tools: list[dict[str, Any]]) -> dict[str, dict[str, str]]:
    """How a call addresses each function. One inside a namespace is listed as `namespace__name`."""
    found = {tool["name"]: {"name": tool["name"]} for tool in tools if tool["type"] == "function"}
    for group in (tool for tool in tools if tool["type"] == "namespace"):
        for tool in group["tools"]:
            found[f"{group['name']}__{tool['name']}"] = {"namespace": group["name"], "name": tool["name"]}
    return found


def _message(text: str) -> dict[str, Any]:
    return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}


def _stream(item: dict[str, Any]) -> Response:
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    events: dict[str, dict[str, Any]] = {
        "response.created": {"response": {"id": "resp_mock"}},
        "response.output_item.done": {"output_index": 0, "item": item},
        "response.completed": {"response": {"id": "resp_mock", "output": [item], "usage": usage}},
    }
    frames = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events.items()
    )
    return Response("".join(frames), "text/event-stream")
