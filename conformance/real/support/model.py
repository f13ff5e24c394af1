"""A mock of Anthropic's Messages API that makes a fixed list of tool calls, one each turn."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from support.http import NOT_FOUND, Response

FINAL_WORDS = "All steps are done."


@dataclass
class Step:
    tool: str
    """The name as the agent gives it to the model, with the agent's own prefix."""
    arguments: dict[str, Any]


class ScriptedModel:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._results: dict[str, str] = {}

    def results(self) -> list[str]:
        """What the agent showed the model as each step's result, as JSON text."""
        return [text for call_id, text in self._results.items() if call_id.startswith("toolu_step")]

    def respond(self, path: str, body: bytes) -> Response:
        if path.partition("?")[0] != "/v1/messages":
            return NOT_FOUND
        request = json.loads(body)
        for message in request["messages"]:
            for block in message["content"] if isinstance(message["content"], list) else []:
                if block["type"] == "tool_result":
                    self._results[block["tool_use_id"]] = json.dumps(block["content"])
        return _stream(
            request["model"], self._next_block({tool["name"] for tool in request.get("tools", [])})
        )

    def _next_block(self, offered: set[str]) -> dict[str, Any]:
        for number, step in enumerate(self._steps):
            call_id, search_id = f"toolu_step{number}", f"toolu_search{number}"
            if call_id in self._results:
                continue
            if step.tool in offered:
                return {"type": "tool_use", "id": call_id, "name": step.tool, "input": step.arguments}
            # Claude Code may hold MCP tools back until the model searches for them.
            if "ToolSearch" in offered and search_id not in self._results:
                query = {"query": f"select:{step.tool}"}
                return {"type": "tool_use", "id": search_id, "name": "ToolSearch", "input": query}
            return {"type": "text", "text": f"{step.tool} is not among {sorted(offered)}"}
        return {"type": "text", "text": FINAL_WORDS}


def _stream(model: str, block: dict[str, Any]) -> Response:
    if block["type"] == "tool_use":
        start, stop_reason = {**block, "input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        start, stop_reason = {**block, "text": ""}, "end_turn"
        delta = {"type": "text_delta", "text": block["text"]}
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{block.get('id', 'text')}", "type": "message", "role": "assistant", "model": model}
    events: dict[str, dict[str, Any]] = {
        "message_start": {"message": {**message, "content": [], "usage": usage}},
        "content_block_start": {"index": 0, "content_block": start},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": stop_reason}, "usage": usage},
        "message_stop": {},
    }
    frames = (
        f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in events.items()
    )
    return Response("".join(frames), "text/event-stream")
