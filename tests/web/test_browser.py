"""The dashboard in real Chromium."""

import pytest
from playwright.sync_api import expect

from mcp_actions.caller import Caller
from tests.support.gateway import StdioAgent, in_background, text_of
from tests.support.scripted import tool

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><b>bold</b>'
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk"
    "YPhfDwAChwGA60e6kgAAAABJRU5ErkJggg=="
)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


@pytest.fixture
def agent(workspace):
    """Starts `mcp-actions gateway`, as an agent that cannot ask its user anything."""
    started = []

    def start():
        started.append(StdioAgent(workspace, [], "legacy"))
        return started[0].greet()

    yield start
    for each in started:
        each.close()


def test_a_program_is_added_tested_and_removed(page, site, workspace, scripted):
    server = scripted(
        [tool("whoami", does={"environment": True}, read_only=True)],
        resources=[{"uri": "notes://today", "name": "today", "text": ""}],
        prompts=[{"name": "greet", "text": "Hello"}],
    )
    page.get_by_role("link", name="Add a server").click()
    page.get_by_label("Name", exact=True).fill("not valid")
    page.get_by_label("Program", exact=True).fill(server.entry["command"])
    page.get_by_label("Arguments").fill("\n".join(server.entry["args"]))
    press(page, "Add a variable")
    page.keyboard.type("KEY")
    for key in ("Tab", "S", "Tab"):
        page.keyboard.press(key)
    page.keyboard.type("correct-horse")
    expect(page.locator("[name='env.text']")).to_have_attribute("type", "password")
    press(page, "Add server")

    expect(page.locator("#name")).to_be_focused()
    expect(page.get_by_role("alert")).to_contain_text("not a valid server name")
    page.locator("#name").fill("notes")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Synced notes: 1 tool")).to_be_visible()
    assert "def whoami(" in (workspace.root / "catalog/notes.py").read_text()
    assert site.ws.secrets.get("notes_key") == "correct-horse"

    press(page, "Test")
    for name in ("whoami", "notes://today", "greet"):
        expect(page.get_by_label("Test result")).to_contain_text(name)

    page.get_by_role("switch").click()
    expect(page.get_by_role("switch")).not_to_be_checked()
    press(page, "Remove notes")
    page.keyboard.press("Escape")
    assert not site.ws.registry.server("notes").enabled
    press(page, "Remove notes")
    press(page.get_by_role("dialog"), "Remove")
    expect(page.get_by_text("No servers yet")).to_be_visible()


def test_an_oauth_server_is_added_signed_in_to_and_tested(page, protected):
    server = protected([tool("find_contacts")], consent=True)
    page.goto("/add")
    page.get_by_label("Name", exact=True).fill("crm")
    page.get_by_label("An address").check()
    page.get_by_label("Address", exact=True).fill(server.url)
    page.get_by_label("Sign in with OAuth").check()
    press(page, "Add server")
    expect(page.get_by_text("Not signed in")).to_be_visible()

    with page.context.expect_page() as opened:
        press(page, "Sign in")
    press(opened.value, "Allow")
    expect(opened.value.get_by_role("heading")).to_have_text("Signed in as ada@example.com")
    page.bring_to_front()
    expect(page.get_by_text("Signed in as ada@example.com")).to_be_visible()

    press(page, "Test")
    expect(page.get_by_label("Test result")).to_contain_text("find_contacts")
    press(page, "Sign out")
    press(page.get_by_role("dialog"), "Sign out")
    expect(page.get_by_text("The service revoked the grant")).to_be_visible()


def test_a_running_gateway_refuses_a_tool_once_it_is_blocked(page, workspace, scripted, agent):
    server = scripted([tool("post"), tool("search")])
    workspace.add("chat", server, agents=True, default="allow")
    workspace.sync()
    running = agent()
    assert not running.call("chat__post").get("isError")

    page.goto("/servers/chat")
    block = page.get_by_role("group", name="post, for agents").get_by_role("button", name="Block")
    block.focus()
    page.keyboard.press("Enter")
    expect(block).to_have_attribute("aria-pressed", "true")
    expect(block).to_be_focused()

    refusal = running.call("chat__post")
    assert refusal["isError"]
    assert "block" in text_of(refusal)
    assert len(server.calls()) == 1


def test_a_waiting_call_appears_by_itself_and_runs_once_approved(page, workspace, scripted, agent):
    server = scripted([tool("post", {"text": "string"})])
    workspace.add("chat", server, agents=True)
    workspace.set("inbox.approval_wait", 200)
    workspace.sync()
    page.goto("/inbox")
    expect(page.get_by_text("Nothing needs you")).to_be_visible()

    waiting = in_background(agent().call, "chat__post", text="pay \u202eevil")
    expect(page.get_by_label("Arguments")).to_contain_text(r'"text": "pay \u202eevil"')
    expect(page.locator("#waiting")).to_contain_text("1")
    assert server.calls() == []
    press(page, "Approve this call")
    assert not waiting.result(60).get("isError")
    assert server.calls() == [{"name": "post", "arguments": {"text": "pay \u202eevil"}}]


def test_an_item_answered_elsewhere_keeps_its_place(page, site):
    first, second = (site.ws.approvals.request(Caller(), "chat", t, {}) for t in ("one", "two"))
    page.goto("/inbox")
    place = page.locator(f"#item-{second}").bounding_box()
    site.ws.approvals.withdraw(first)
    expect(page.locator(f"#item-{first}")).to_have_attribute("inert", "")
    assert page.locator(f"#item-{second}").bounding_box() == place


def test_markup_from_a_server_is_shown_as_text(page, workspace, scripted):
    content = [
        {"type": "text", "text": MARKUP},
        {"type": "image", "mimeType": "image/png", "data": PIXEL},
        {"type": "resource_link", "uri": "javascript:document.title=1", "name": MARKUP},
    ]
    parameters = {MARKUP: {"enum": [MARKUP], "description": MARKUP}}
    does = {"result": {"content": content}}
    name = '"><b>look'
    workspace.add("a", scripted([tool(name, parameters, (), True, None, does, description=MARKUP)]))
    workspace.sync()

    def shows_it_as_text(within):
        expect(within.get_by_text(MARKUP, exact=True).first).to_be_visible()
        assert page.locator("main b, main script, img[src=x], [href^=javascript]").count() == 0
        assert page.title().endswith("mcp-actions")

    for path in ("/catalog", "/servers/a"):
        page.goto(path)
        shows_it_as_text(page)
    page.get_by_role("link", name=name).click()
    page.get_by_role("combobox").select_option(label=MARKUP)
    press(page, "Run")
    shows_it_as_text(page.get_by_label("Result"))
    expect(page.locator(".picture")).to_have_js_property("naturalWidth", 1)


def test_every_page_fits_a_phone_and_loads_nothing_from_outside(page, site, workspace, scripted):
    long = "a_very_long_name_" * 5
    workspace.add("a" * 40, scripted([tool(long, {long: "string"})]), agents=True)
    workspace.sync()
    site.ws.approvals.request(Caller(), "a" * 40, long, {"text": "x" * 300})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.set_viewport_size({"width": 360, "height": 700})
    sections = page.locator(".side nav a").evaluate_all("links => links.map(a => a.pathname)")
    server = f"/servers/{'a' * 40}"
    action = f"/catalog/action?server={'a' * 40}&tool={long}"
    for path in (
        *sections,
        "/add",
        "/import",
        "/policies/preview",
        server,
        f"{server}/edit",
        action,
    ):
        assert page.goto(path).ok
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
    assert all(url.startswith(site.url) for url in requested)
