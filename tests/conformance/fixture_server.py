"""The tools, resources and prompts that the conformance suite's server scenarios call for.

A stdio server on the SDK, in one era: `python fixture_server.py legacy|modern`.
"""

import base64
import json
import sys

import anyio
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server
from mcp.server.runner import serve_loop
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import (
    InMemorySubscriptionBus,
    ListenHandler,
    PromptsListChanged,
    ToolsListChanged,
)

BYTES = base64.b64encode(b"not really media").decode()
IMAGE = {"type": "image", "data": BYTES, "mimeType": "image/png"}
AUDIO = {"type": "audio", "data": BYTES, "mimeType": "audio/wav"}
SAMPLING = {
    "messages": [{"role": "user", "content": {"type": "text", "text": "Say something."}}],
    "maxTokens": 20,
}
ROOTS = {"method": "roots/list", "params": {}}
SAMPLE = {"method": "sampling/createMessage", "params": SAMPLING}

news = InMemorySubscriptionBus()
tools, prompts = {}, {}


def text(words):
    return {"type": "text", "text": words}


def embedded(uri):
    return {"type": "resource", "resource": {"uri": uri, "mimeType": "text/plain", "text": "Hi"}}


def said(*parts, **more):
    return {"resultType": "complete", "content": list(parts), **more}


def form(**fields):
    schema = {"type": "object", "properties": fields}
    return {"message": "Please fill this in.", "requestedSchema": schema}


def question(field, kind="string"):
    return {"method": "elicitation/create", "params": form(**{field: {"type": kind}})}


def needs(state=None, **questions):
    result = {"resultType": "input_required", "inputRequests": questions}
    return result | ({"requestState": state} if state else {})


def tool(name=None, schema=None):
    def register(handler):
        tools[name or handler.__name__] = (schema or {"type": "object"}, handler)
        return handler

    return register


def fixed(name, result, schema=None):
    @tool(name, schema)
    async def answer(ctx):
        return result


def asking(name, state=None, /, **questions):
    """A tool of the newer era that asks until it has every answer."""

    @tool(name)
    async def ask(ctx):
        if ctx.params.get("requestState", state) != state:
            raise MCPError(types.INVALID_PARAMS, "That state is not ours.")
        if questions.keys() <= (ctx.params.get("inputResponses") or {}).keys():
            return said(text("state-ok"))
        return needs(state, **questions)


def eliciting(name, /, **fields):
    """A tool of the older era that sends a form."""

    @tool(name)
    async def elicit(ctx):
        asked = form(**fields)
        reply = await ctx.session.elicit_form(
            asked["message"], asked["requestedSchema"], related_request_id=ctx.request_id
        )
        return said(text(f"action={reply.action}, content={json.dumps(reply.content)}"))


def titled(*values):
    return [{"const": value, "title": value.title()} for value in values]


fixed("test_simple_text", said(text("Plain words.")))
fixed("test_image_content", said(IMAGE))
fixed("test_audio_content", said(AUDIO))
fixed("test_embedded_resource", said(embedded("test://embedded-resource")))
fixed("test_multiple_content_types", said(text("Three kinds:"), IMAGE, embedded("test://mixed")))
fixed("test_error_handling", said(text("It failed, as it should."), isError=True))
fixed(
    "test_mirrored_header",
    said(text("Seen.")),
    {"type": "object", "properties": {"region": {"type": "string", "x-mcp-header": "Region"}}},
)
fixed(
    "json_schema_2020_12_tool",
    said(text("Seen.")),
    {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "type": "object",
        "$defs": {"address": {"$anchor": "addressDef", "type": "object"}},
        "properties": {"address": {"$ref": "#/$defs/address"}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"required": ["phone"]},
        "then": {"required": ["address"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
)

eliciting("test_elicitation", username={"type": "string"}, email={"type": "string"})
eliciting(
    "test_elicitation_sep1034_defaults",
    name={"type": "string", "default": "John Doe"},
    age={"type": "integer", "default": 30},
    score={"type": "number", "default": 95.5},
    status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
    verified={"type": "boolean", "default": True},
)
OPTIONS = {"type": "string", "enum": ["option1", "option2", "option3"]}
eliciting(
    "test_elicitation_sep1330_enums",
    untitledSingle=OPTIONS,
    titledSingle={"type": "string", "oneOf": titled("value1", "value2")},
    legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
    untitledMulti={"type": "array", "items": OPTIONS},
    titledMulti={"type": "array", "items": {"anyOf": titled("value1", "value2")}},
)

asking("test_streaming_elicitation", name=question("name"))
asking("test_input_required_result_elicitation", user_name=question("name"))
asking("test_input_required_result_sampling", capital_question=SAMPLE)
asking("test_input_required_result_list_roots", client_roots=ROOTS)
asking("test_input_required_result_request_state", "one", confirm=question("ok", "boolean"))
asking("test_input_required_result_tampered_state", "two", confirm=question("ok", "boolean"))
asking(
    "test_input_required_result_multiple_inputs",
    "three",
    user_name=question("name"),
    greeting=SAMPLE,
    client_roots=ROOTS,
)


@tool()
async def test_input_required_result_multi_round(ctx):
    rounds = {None: needs("1", step1=question("name")), "1": needs("2", step2=question("color"))}
    return rounds.get(ctx.params.get("requestState"), said(text("Both steps are done.")))


@tool()
async def test_input_required_result_capabilities(ctx):
    if ctx.session.client_capabilities.elicitation is not None:
        return needs(name=question("name"))
    return needs(greeting=SAMPLE)


@tool()
async def test_missing_capability(ctx):
    if ctx.session.client_capabilities.sampling is None:
        wanted = {"requiredCapabilities": {"sampling": {}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, "This needs sampling.", wanted)
    return said(text("Sampling is on offer."))


@tool()
async def test_sampling(ctx):
    request = types.CreateMessageRequest.model_validate(SAMPLE)
    reply = await ctx.session.send_request(request, types.CreateMessageResult)
    return said(text(f"LLM response: {reply.content.text}"))


@tool("test_logging_tool")
@tool()
async def test_tool_with_logging(ctx):
    for step in ("started", "is under way", "has ended"):
        await ctx.session.send_log_message("info", step, related_request_id=ctx.request_id)
        await anyio.sleep(0.02)
    return said(text("Logged."))


@tool()
async def test_tool_with_progress(ctx):
    for done in (0, 50, 100):
        await ctx.session.report_progress(done, 100)
        await anyio.sleep(0.02)
    return said(text("Done."))


@tool()
async def test_trigger_tool_change(ctx):
    fixed(f"added_{len(tools)}", said(text("New.")))
    await news.publish(ToolsListChanged())
    return said(text("Added."))


@tool()
async def test_trigger_prompt_change(ctx):
    prompts[f"added_{len(prompts)}"] = lambda arguments: [text("New.")]
    await news.publish(PromptsListChanged())
    return said(text("Added."))


prompts |= {
    "test_simple_prompt": lambda arguments: [text("A simple prompt.")],
    "test_prompt_with_arguments": lambda arguments: [text(" and ".join(arguments.values()))],
    "test_prompt_with_embedded_resource": lambda arguments: [embedded(arguments["resourceUri"])],
    "test_prompt_with_image": lambda arguments: [IMAGE, text("What is this?")],
    "test_input_required_result_prompt": lambda arguments: [text("With your context.")],
}
resources = {
    "test://static-text": {"mimeType": "text/plain", "text": "Static words."},
    "test://static-binary": {"mimeType": "image/png", "blob": BYTES},
    "test://watched-resource": {"mimeType": "text/plain", "text": "Watched."},
}


async def list_tools(ctx, params):
    listed = [
        types.Tool(name=name, description="A fixture.", input_schema=schema)
        for name, (schema, _) in tools.items()
    ]
    return types.ListToolsResult(tools=listed)


async def call_tool(ctx, params):
    return await tools[params.name][1](ctx)


async def list_prompts(ctx, params):
    listed = [types.Prompt(name=name, description="A fixture.") for name in prompts]
    return types.ListPromptsResult(prompts=listed)


async def get_prompt(ctx, params):
    if params.name == "test_input_required_result_prompt" and not params.input_responses:
        return needs(user_context=question("context"))
    messages = [
        {"role": "user", "content": part} for part in prompts[params.name](params.arguments)
    ]
    return types.GetPromptResult.model_validate({"messages": messages})


async def list_resources(ctx, params):
    listed = [types.Resource(uri=uri, name=uri[7:], description="A fixture.") for uri in resources]
    return types.ListResourcesResult(resources=listed)


async def list_templates(ctx, params):
    template = types.ResourceTemplate(uri_template="test://template/{id}/data", name="data")
    return types.ListResourceTemplatesResult(resource_templates=[template])


async def read_resource(ctx, params):
    if params.uri.startswith("test://template/"):
        content = {"text": json.dumps({"id": params.uri.split("/")[3]})}
    elif (content := resources.get(params.uri)) is None:
        raise MCPError(types.INVALID_PARAMS, "Resource not found", {"uri": params.uri})
    return types.ReadResourceResult.model_validate({"contents": [{"uri": params.uri, **content}]})


async def complete(ctx, params):
    return types.CompleteResult(completion=types.Completion(values=["paris", "park"]))


async def accept(ctx, params):
    return types.EmptyResult()


async def main(era):
    server = Server(
        "conformance-fixture",
        version="1",
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_list_prompts=list_prompts,
        on_get_prompt=get_prompt,
        on_list_resources=list_resources,
        on_list_resource_templates=list_templates,
        on_read_resource=read_resource,
        on_subscribe_resource=accept,
        on_completion=complete,
        on_subscriptions_listen=ListenHandler(news),
    )
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as (read, write):
        if era == "legacy":
            await serve_loop(server, read, write, lifespan_state=None, init_options=options)
        else:
            await server.run(read, write, options)


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
