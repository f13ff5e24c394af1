"""The server that the official suite's scenarios expect, on the official Python SDK.

Usage: suite_fixture.py legacy|modern [PORT]. With a port it serves streamable HTTP, else stdio.
"""

import asyncio
import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import uvicorn
from mcp import MCPError, types
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)
from mcp.shared.message import ServerMessageMetadata
from pydantic import TypeAdapter

Json = dict[str, Any]
Context = ServerRequestContext[Any, Any]

MODERN = sys.argv[1] == "modern"
PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
WAV = "UklGRiQAAABXQVZFZm10IBAAAAABAAEAQB8AAEAfAAABAAgAZGF0YQAAAAA="
IMAGE = {"type": "image", "data": PNG, "mimeType": "image/png"}
CAPABILITY_FOR = {
    "sampling/createMessage": "sampling",
    "elicitation/create": "elicitation",
    "roots/list": "roots",
}
SERVER_REQUEST: TypeAdapter[types.ServerRequest] = TypeAdapter(types.ServerRequest)
BUS = InMemorySubscriptionBus()


def text(words: str) -> Json:
    return {"type": "text", "text": words}


def embedded(uri: str) -> Json:
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Embedded."}}


def form(**fields: Json) -> Json:
    schema = {"type": "object", "properties": fields}
    return {"method": "elicitation/create", "params": {"message": "Fill this in", "requestedSchema": schema}}


STRING = {"type": "string"}
NAME = form(name=STRING)
ROOTS: Json = {"method": "roots/list", "params": {}}
SAMPLE = {
    "method": "sampling/createMessage",
    "params": {"messages": [{"role": "user", "content": text("Say hello")}], "maxTokens": 100},
}
DEFAULTS = form(
    name={**STRING, "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={**STRING, "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
PLAIN_CHOICE = {**STRING, "enum": ["option1", "option2", "option3"]}
TITLED = [{"const": f"value{number}", "title": f"Value {number}"} for number in (1, 2, 3)]
ENUMS = form(
    untitledSingle=PLAIN_CHOICE,
    titledSingle={**STRING, "oneOf": TITLED},
    legacyEnum={**STRING, "enum": ["opt1", "opt2", "opt3"], "enumNames": ["One", "Two", "Three"]},
    untitledMulti={"type": "array", "items": PLAIN_CHOICE},
    titledMulti={"type": "array", "items": {"anyOf": TITLED}},
)

# Tool → the content that it returns.
CONTENT: dict[str, list[Json]] = {
    "test_simple_text": [text("Simple text.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": WAV, "mimeType": "audio/wav"}],
    "test_embedded_resource": [embedded("test://embedded-resource")],
    "test_multiple_content_types": [text("Three kinds:"), IMAGE, embedded("test://mixed-content-resource")],
}
# Tool → the rounds of questions that it asks, each question under its key.
ROUNDS: dict[str, list[Json]] = {
    "test_sampling": [{"sample": SAMPLE}],
    "test_elicitation": [{"form": form(username=STRING, email=STRING)}],
    "test_elicitation_sep1034_defaults": [{"form": DEFAULTS}],
    "test_elicitation_sep1330_enums": [{"form": ENUMS}],
    "test_missing_capability": [{"sample": SAMPLE}],
    "test_streaming_elicitation": [{"form": NAME}],
    "test_input_required_result_elicitation": [{"user_name": NAME}],
    "test_input_required_result_sampling": [{"sample": SAMPLE}],
    "test_input_required_result_list_roots": [{"roots": ROOTS}],
    "test_input_required_result_request_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_tampered_state": [{"confirm": form(ok={"type": "boolean"})}],
    "test_input_required_result_multiple_inputs": [{"form": NAME, "sample": SAMPLE, "roots": ROOTS}],
    "test_input_required_result_multi_round": [{"first": NAME}, {"second": form(color=STRING)}],
    "test_input_required_result_capabilities": [{"sample": SAMPLE}],
}
PROMPTS: dict[str, Callable[[Json], list[Json]]] = {
    "test_simple_prompt": lambda _: [text("A simple prompt.")],
    "test_prompt_with_arguments": lambda given: [text(f"arg1={given['arg1']} arg2={given['arg2']}")],
    "test_prompt_with_embedded_resource": lambda given: [embedded(given["resourceUri"])],
    "test_prompt_with_image": lambda _: [IMAGE, text("Describe it.")],
    "test_input_required_result_prompt": lambda _: [text("Thank you.")],
}
RESOURCES = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static text."},
    "test://static-binary": {"mimeType": "image/png", "blob": PNG},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}


async def ask(context: Context, params: Json, rounds: list[Json]) -> Json | None:
    """Puts every round to the client. Returns the `input_required` result while a round is open."""
    declared = context.session.client_capabilities
    for question in (question for questions in rounds for question in questions.values()):
        needed = CAPABILITY_FOR[question["method"]]
        if getattr(declared, needed, None) is None:
            raise MCPError(-32021, f"This needs {needed}", {"requiredCapabilities": {needed: {}}})
    if not MODERN:
        related = ServerMessageMetadata(related_request_id=context.request_id)
        for questions in rounds:
            requests = map(SERVER_REQUEST.validate_python, questions.values())
            await asyncio.gather(
                *(context.session.send_request(each, types.Result, metadata=related) for each in requests)
            )
        return None
    states = [f"round-{number}" for number in range(len(rounds))]
    state = params.get("requestState", states[0])
    if state not in states:
        raise MCPError(types.INVALID_PARAMS, "This requestState is not ours")
    number = states.index(state)
    if rounds[number].keys() <= (params.get("inputResponses") or {}).keys():
        number += 1
    if number == len(rounds):
        return None
    return {"resultType": "input_required", "inputRequests": rounds[number], "requestState": states[number]}


async def log_three_times(context: Context) -> None:
    for stage in ("started", "working", "done"):
        await context.session.send_log_message("info", stage, related_request_id=context.request_id)


async def report_progress(context: Context) -> None:
    for progress in (0, 50, 100):
        await context.session.report_progress(progress, 100)
        # The TypeScript SDK drops progress that it reads together with the result.
        await asyncio.sleep(0.1)


async def change_tools(context: Context) -> None:
    await (BUS.publish(ToolsListChanged()) if MODERN else context.session.send_tool_list_changed())


async def change_prompts(context: Context) -> None:
    await (BUS.publish(PromptsListChanged()) if MODERN else context.session.send_prompt_list_changed())


ACTIONS: dict[str, Callable[[Context], Awaitable[None]]] = {
    "test_tool_with_logging": log_three_times,
    "test_logging_tool": log_three_times,
    "test_tool_with_progress": report_progress,
    "test_trigger_tool_change": change_tools,
    "test_trigger_prompt_change": change_prompts,
}


async def call_tool(context: Context, params: Json) -> Json:
    name = params["name"]
    if name in ACTIONS:
        await ACTIONS[name](context)
    elif name in ROUNDS:
        if unfinished := await ask(context, params, ROUNDS[name]):
            return unfinished
    elif name not in CONTENT:
        return {"content": [text("This tool fails.")], "isError": True}
    return {"content": CONTENT.get(name, [text("Done.")])}


async def get_prompt(context: Context, params: Json) -> Json:
    asks = params["name"] == "test_input_required_result_prompt"
    if asks and (unfinished := await ask(context, params, [{"context": form(context=STRING)}])):
        return unfinished
    blocks = PROMPTS[params["name"]](params.get("arguments", {}))
    return {"messages": [{"role": "user", "content": block} for block in blocks]}


async def read_resource(_: Context, params: Json) -> Json:
    uri = params["uri"]
    if uri.startswith("test://template/"):
        body = {"mimeType": "application/json", "text": json.dumps({"id": uri.split("/")[3]})}
    elif uri in RESOURCES:
        body = RESOURCES[uri]
    else:
        raise MCPError(types.INVALID_PARAMS if MODERN else -32002, "Resource not found", {"uri": uri})
    return {"contents": [{"uri": uri, **body}]}


def described(name: str, **members: Any) -> Json:
    return {"name": name, "description": f"The suite's {name}", **members}


def fixed(**result: Any) -> Callable[[Context, Json], Awaitable[Json]]:
    async def answer(_context: Context, _params: Json) -> Json:
        return result

    return answer


TOOLS = [*CONTENT, *ROUNDS, *ACTIONS, "test_error_handling"]
HANDLERS = {
    "tools/list": fixed(tools=[described(name, inputSchema={"type": "object"}) for name in TOOLS]),
    "tools/call": call_tool,
    "prompts/list": fixed(prompts=[described(name) for name in PROMPTS]),
    "prompts/get": get_prompt,
    "resources/list": fixed(resources=[described(uri, uri=uri) for uri in RESOURCES]),
    "resources/templates/list": fixed(
        resourceTemplates=[described("template", uriTemplate="test://template/{id}/data")]
    ),
    "resources/read": read_resource,
    "resources/subscribe": fixed(),
    "resources/unsubscribe": fixed(),
    "completion/complete": fixed(completion={"values": ["paris", "park"]}),
    "logging/setLevel": fixed(),
}


async def dispatch(context: Context, _: types.RequestParams) -> Json:
    result = await HANDLERS[context.method](context, dict(context.params or {}))
    cacheable = context.method.endswith(("/list", "/read"))
    hints = {"ttlMs": 0, "cacheScope": "private"} if cacheable else {}
    return {"resultType": "complete", **hints, **result} if MODERN else result


async def refuse_other_era(ctx: Context, call_next: CallNext) -> HandlerResult:
    if (ctx.protocol_version >= "2026") != MODERN:
        raise MCPError(types.METHOD_NOT_FOUND, f"This server is {sys.argv[1]} only")
    return await call_next(ctx)


async def serve_stdio(server: Server[Any]) -> None:
    options = server.create_initialization_options()
    async with stdio_server() as (reader, writer):
        if MODERN:
            await server.run(reader, writer, options)
        else:
            await serve_loop(server, reader, writer, lifespan_state={}, init_options=options)


def main() -> None:
    server: Server[Any] = Server("suite-fixture", version="1", on_subscriptions_listen=ListenHandler(BUS))
    server.middleware.append(refuse_other_era)
    for method in HANDLERS:
        server.add_request_handler(method, types.RequestParams, dispatch)
    if sys.argv[2:]:
        uvicorn.run(server.streamable_http_app(), port=int(sys.argv[2]), log_level="warning")
    else:
        asyncio.run(serve_stdio(server))


if __name__ == "__main__":
    main()
