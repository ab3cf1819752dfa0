import json

from mcp_actions.caller import Caller
from mcp_actions.calls.journal import Attempt, Write

TRICKY = {"to": "é\x1b[2J\u202e\u200b\U000e0041", "text": "a\nb", "big": 2**70}


def test_person_sees_the_exact_arguments_and_approves(workspace):
    ws = workspace.open()
    item = ws.approvals.request(Caller(name="codex", project="shop"), "mail", "send", TRICKY)
    shown = workspace.cli("inbox").stdout
    assert f"{item}  Approve mail.send for agent:codex" in shown and "Project: shop" in shown
    assert shown.replace("\n", "").isprintable() and "é" in shown
    assert json.loads(shown[shown.index("{") : shown.rindex("}") + 1]) == TRICKY
    assert json.loads(workspace.cli("inbox", "--json").stdout)[0]["arguments"] == TRICKY

    assert "Approved mail.send" in workspace.cli("inbox", "approve", item).stdout
    late = workspace.cli("inbox", "deny", item, check=False)
    assert late.returncode == 1 and "no longer open" in late.stderr
    assert ws.approvals.consume(item) == "approved"


def test_resolving_a_write_needs_an_answer(workspace):
    journal, write = workspace.open().journal, Write("mail", "send", {})
    item = journal.unknown(journal.begin(Attempt("run", {"run": 1}), [write])[0], "No answer.")
    for command in ("resolve", "approve"):
        done = workspace.cli("inbox", command, item, check=False)
        assert done.returncode == 1 and "--happened or --send-again" in done.stderr
    workspace.cli("inbox", "resolve", item, "--send-again")
    assert journal.claim(Attempt("run", {"run": 2}), [write]) == [None]


def test_notice_can_be_dismissed(workspace):
    item = workspace.open().inbox.post("drift", "crm", "crm changed", server="crm")
    assert "Dismissed" in workspace.cli("inbox", "resolve", item.id).stdout
    empty = workspace.cli("inbox")
    assert (empty.stdout, empty.stderr) == ("", "Nothing needs you.\n")


def test_without_the_key_items_are_listed_but_not_approved(workspace, home):
    ws = workspace.open()
    item = ws.approvals.request(Caller(), "mail", "send", {"to": "all"})
    next(home.glob("*.key")).unlink()
    assert "arguments cannot be shown" in workspace.cli("inbox").stdout
    assert "out of reach" in workspace.cli("inbox", "approve", item, check=False).stderr
    assert ws.approvals.consume(item) == "waiting"
