"""Plays one client scenario of the conformance suite, through our own pool and sign-in."""

from urllib.parse import urlsplit

import httpx

from mcp_actions import loop
from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import SignInRequired
from mcp_actions.operations import sign_in

AGENT = Caller(name="conformance")
MOST_SIGN_INS = 3
SAMPLES = {"number": 2, "integer": 3, "string": "text", "boolean": True}


def oauth_settings(scenario, url, context):
    """What a person would put into the registry for such a server."""
    known = ("client_id", "client_secret", "signing_algorithm")
    settings = {key: context[key] for key in known if key in context}
    if "private_key_pem" in context:
        settings["private_key"] = context["private_key_pem"]
    if "client-credentials" in scenario:
        settings["grant"] = "client_credentials"
    if "valid_jwt" in context:
        settings |= {"grant": "jwt_bearer", "assertion": context["valid_jwt"]}
    if "idp_id_token" in context:
        settings["grant"] = "token_exchange"
        settings["exchange"] = {
            "token_url": context["idp_token_endpoint"],
            "client_id": context["idp_client_id"],
            "subject_token": context["idp_id_token"],
        }
    if scenario == "auth/basic-cimd":
        # Only a name for the client: nobody fetches it.
        settings["client_metadata_url"] = "https://conformance-test.local/client-metadata.json"
        settings["redirect_uri"] = "http://127.0.0.1:3000/callback"
    if scenario == "auth/2025-03-26-oauth-metadata-backcompat":
        settings["issuer"] = f"http://{urlsplit(url).netloc}/oauth"
    return settings


def consent(link):
    assert urlsplit(link).hostname == "localhost"
    return httpx.get(link, trust_env=False).headers["location"]


async def accept_the_defaults(method, params):
    fields = params["requestedSchema"]["properties"]
    content = {
        name: field.get("default", SAMPLES.get(field.get("type"))) for name, field in fields.items()
    }
    return {"action": "accept", "content": content}


def sample_call(tool):
    fields = tool.input_schema.get("properties", {})
    required = tool.input_schema.get("required", [])
    arguments = {name: SAMPLES.get(fields[name].get("type"), {}) for name in required}
    return {"name": tool.name, "arguments": arguments}


async def use(ws, scenario, context):
    server = ws.registry.servers["suite"]

    async def request(method, params, **options):
        await ws.pool.request(
            server, AGENT, method, params, timeout=30, on_question=accept_the_defaults, **options
        )

    listing = await ws.pool.listing(server, AGENT)
    if scenario == "json-schema-ref-no-deref":  # its server only lists
        return
    calls = context.get("toolCalls") or [sample_call(tool) for tool in listing.tools.values()]
    if "json_schema_echo" in listing.tools:
        schema = listing.tools["json_schema_2020_12_tool"].input_schema
        calls = [{"name": "json_schema_echo", "arguments": {"schema": schema}}]
    for call in calls:
        await request("tools/call", call, input_schema=listing.tools[call["name"]].input_schema)
    for resource in listing.resources:
        await request("resources/read", {"uri": resource["uri"]})
    for prompt in listing.prompts:
        await request("prompts/get", {"name": prompt["name"]})


def play(workspace, scenario, url, context):
    oauth = oauth_settings(scenario, url, context)
    workspace.add("suite", {"url": url, **({"oauth": oauth} if oauth else {})})
    ws = workspace.open()
    for _ in range(MOST_SIGN_INS):
        try:
            return loop.run(use(ws, scenario, context))
        except SignInRequired:
            sign_in.login(ws, PERSON, "suite", ask=consent)
    return loop.run(use(ws, scenario, context))
