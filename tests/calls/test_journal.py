import random
import time

import pytest
from sqlalchemy import Engine, event

from mcp_actions.caller import PERSON
from mcp_actions.calls.journal import Attempt, Write
from mcp_actions.errors import NotFound
from mcp_actions.operations import inbox
from tests.support.postgres import race

POST = Write("chat", "post", {"text": "private words", "to": "all"})


def attempt(flow, **tasks):
    return Attempt("run", {"run": flow, **tasks})


def send(ws, at, writes):
    """Journal writes, each answered with its position."""
    ids = ws.journal.begin(at, writes)
    ws.journal.finish([(id, {"n": n}) for n, id in enumerate(ids)])
    return ids


def replayed(ws, at, writes):
    return [ticket and ticket.result["n"] for ticket in ws.journal.claim(at, writes)]


def test_equal_writes_are_replayed_one_by_one_in_every_later_attempt(stored):
    send(stored, attempt(1), [POST, POST])
    assert replayed(stored, attempt(1), [POST]) == [None]
    reordered = Write("chat", "post", {"to": "all", "text": "private words"})
    assert [replayed(stored, attempt(2), [reordered]) for _ in range(3)] == [[0], [1], [None]]
    assert replayed(stored, attempt(3), [POST] * 3) == [0, 1, None]
    assert replayed(stored, attempt(2), [POST]) == [None]


def test_other_writes_and_runs_claim_nothing(stored):
    send(stored, attempt(1), [POST])
    others = [
        Write("mail", "post", POST.arguments),
        Write("chat", "edit", POST.arguments),
        Write("chat", "post", {"text": "private words"}),
    ]
    assert replayed(stored, attempt(2), others) == [None] * 3
    assert replayed(stored, Attempt("other", {"other": 2}), [POST]) == [None]


def test_retried_task_claims_only_its_own_writes(stored):
    send(stored, attempt(1, a=1), [POST])
    assert replayed(stored, attempt(1, b=2), [POST]) == [None]
    assert replayed(stored, attempt(1, a=2), [POST, POST]) == [0, None]
    assert replayed(stored, attempt(2, c=1), [POST]) == [0]
    assert replayed(stored, attempt(2, d=1), [POST]) == [None]


def test_unanswered_write_is_unknown_with_one_item_until_resolved(stored):
    stored.journal.begin(attempt(1), [POST])
    tickets = [stored.journal.claim(attempt(number), [POST])[0] for number in (2, 3)]
    [item] = inbox.list_items(stored, PERSON)
    assert [(t.state, t.result, t.inbox_id) for t in tickets] == [("unknown", None, item.id)] * 2
    assert item.arguments == POST.arguments

    inbox.resolve(stored, PERSON, item.id, happened=True)
    [ticket] = stored.journal.claim(attempt(4), [POST])
    assert ticket.state == "replay" and "confirmed" in ticket.result["content"][0]["text"]
    with pytest.raises(NotFound, match="happened"):
        inbox.resolve(stored, PERSON, item.id, happened=False)


def test_send_again_lets_exactly_one_write_through(stored):
    [id] = stored.journal.begin(attempt(1), [POST])
    item = stored.journal.unknown(id, "No answer.")
    assert stored.journal.unknown(id, "Still none.") == item
    inbox.resolve(stored, PERSON, item, happened=False)
    assert replayed(stored, attempt(2), [POST]) == [None]
    send(stored, attempt(2), [POST])
    assert replayed(stored, attempt(3), [POST]) == [0]


@pytest.mark.parametrize("resolved_first", [False, True])
def test_late_answer_clears_the_item_and_is_replayed(stored, resolved_first):
    [id] = stored.journal.begin(attempt(1), [POST])
    item = stored.journal.unknown(id, "No answer.")
    if resolved_first:
        inbox.resolve(stored, PERSON, item, happened=False)
    stored.journal.finish([(id, {"n": 2**70})])
    assert stored.journal.unknown(id, "Too late.") is None
    assert inbox.count(stored, PERSON) == 0
    assert replayed(stored, attempt(2), [POST]) == [2**70]


def test_unsent_and_rolled_back_writes_are_forgotten(stored):
    stored.journal.forget(send(stored, attempt(1), [POST]))
    [id] = stored.journal.begin(attempt(1), [POST])
    stored.journal.unknown(id, "No answer.")
    stored.journal.finish([(id, None)])
    assert replayed(stored, attempt(2), [POST]) == [None]
    assert inbox.count(stored, PERSON) == 0


def test_old_records_expire_unless_unresolved(stored, workspace, monkeypatch):
    send(stored, attempt(1), [POST])
    [id] = stored.journal.begin(attempt(1), [POST])
    item = stored.journal.unknown(id, "No answer.")
    later = time.time() + 31 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    send(workspace.open(), Attempt("other", {"other": 1}), [POST])
    first, second = stored.journal.claim(attempt(2), [POST, POST])
    assert (first.inbox_id, second) == (item, None)


def test_arguments_and_results_are_not_stored_in_clear(workspace):
    ws = workspace.open()
    first, second = ws.journal.begin(attempt(1), [POST, POST])
    ws.journal.unknown(first, "No answer.")
    ws.journal.finish([(second, {"text": "private words"})])
    ws.store.close()
    assert b"private words" not in ws.store.file.read_bytes()


def test_processes_of_one_attempt_never_share_a_record(stored, workspace):
    send(stored, attempt(1), [POST] * 100)
    claimed = race(
        workspace,
        6,
        f"""
        from mcp_actions.calls.journal import Attempt, Write
        def race(ws, number):
            at = Attempt("run", {{"run": 2, f"task{{number}}": 1}})
            tickets = [t for _ in range(10) for t in ws.journal.claim(at, [{POST!r}] * 2)]
            return [ticket.result["n"] for ticket in tickets if ticket]
        """,
    )
    assert sorted(n for share in claimed for n in share) == list(range(100))


def test_claims_of_equal_writes_do_not_reread_the_earlier_ones(stored):
    send(stored, attempt(1), [POST] * 2_000)
    statements = []

    def count(*_):
        statements[-1] += 1

    event.listen(Engine, "before_cursor_execute", count)
    try:
        for start in range(0, 2_000, 100):
            statements.append(0)
            at = attempt(2, **{f"task{start}": 1})
            assert replayed(stored, at, [POST] * 100) == list(range(start, start + 100))
    finally:
        event.remove(Engine, "before_cursor_execute", count)
    assert statements[-1] <= statements[0] + 1 < 12  # one more if the key was rechecked


def test_claims_follow_the_rule_in_any_mix_of_retries(workspace):
    ws, draw = workspace.open(), random.Random(7)
    model, counts = {}, {"run": 1, "a": 1, "b": 1}
    for _ in range(150):
        if draw.random() < 0.2:
            counts[draw.choice(list(counts))] += 1
        task = draw.choice("ab")
        at = attempt(counts["run"], **{task: counts[task]})
        wanted = draw.randint(1, 25)
        earlier = [
            id
            for id, theirs in model.items()
            if (gaps := [at.tries[run] - n for run, n in theirs.items() if run in at.tries])
            and max(gaps) > 0 <= min(gaps)
        ][:wanted]
        assert [t.id for t in ws.journal.claim(at, [POST] * wanted) if t] == earlier
        sent = send(ws, at, [POST] * (wanted - len(earlier)))
        model.update(dict.fromkeys([*earlier, *sent], at.tries))
