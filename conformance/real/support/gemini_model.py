"""A mock of Google's Gemini API that makes a fixed list of tool calls, one each turn."""

import json
from collections.abc import Sequence
from typing import Any

from support.http import NOT_FOUND, Response
from support.model import FINAL_WORDS, Step


class ScriptedGemini:
    def __init__(self, steps: Sequence[Step]) -> None:
        self._steps = steps
        self._results: list[str] = []

    def results(self) -> list[str]:
        """What the agent showed the model as each step's result, as JSON text."""
        return self._results

    def respond(self, path: str, body: bytes) -> Response:
        verb = path.partition("?")[0].rpartition(":")[2]
        if verb == "countTokens":
            return Response(json.dumps({"totalTokens": 1}), "application/json")
        if verb not in ("generateContent", "streamGenerateContent"):
            return NOT_FOUND
        usage = {"promptTokenCount": 1, "candidatesTokenCount": 1, "totalTokenCount": 2}
        content = {"role": "model", "parts": [self._next_part(json.loads(body))]}
        answer = json.dumps(
            {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}
        )
        if verb == "generateContent":
            return Response(answer, "application/json")
        return Response(f"data: {answer}\n\n", "text/event-stream")

    def _next_part(self, request: dict[str, Any]) -> dict[str, Any]:
        offered = {
            one["name"] for tool in request.get("tools", []) for one in tool.get("functionDeclarations", [])
        }
        if not offered:
            # Gemini CLI asks a small model how hard the task is, to choose the one that does it.
            return {"text": json.dumps({"complexity_reasoning": "mock", "complexity_score": 1})}
        parts = [part for content in request["contents"] for part in content["parts"]]
        self._results = [json.dumps(part["functionResponse"]) for part in parts if "functionResponse" in part]
        if len(self._results) >= len(self._steps):
            return {"text": FINAL_WORDS}
        step = self._steps[len(self._results)]
        if step.tool not in offered:
            return {"text": f"{step.tool} is not among {sorted(offered)}"}
        return {"functionCall": {"name": step.tool, "args": step.arguments}}
