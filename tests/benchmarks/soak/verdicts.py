"""The soak's report. Each function prints its figures and yields what is wrong."""

import re
from collections import Counter, defaultdict

from tests.benchmarks.soak.gauges import GAUGES
from tests.benchmarks.soak.outcomes import CANCELLED, EXPECTED, OK, REPLAYED, UNKNOWN, WRONG

# Allocators keep some pages, and pools of threads and sockets follow the load.
SLACK = {"MB": 15, "threads": 8, "descriptors": 16}


def of_calls(outcomes, calm_since):
    kinds = Counter(each.kind for each in outcomes)
    print(f"\n{len(outcomes):,} calls, {kinds[WRONG]} with a wrong answer")
    for kind, count in kinds.most_common():
        print(f"{count:9,} {kind}")
        texts = Counter(_gist(each.message) for each in outcomes if each.kind == kind)
        for text, times in texts.most_common(20):
            if text:
                print(f"{times:15,} {text}")
        if kind not in EXPECTED:
            yield f"{count} calls ended as {kind}"
    calm = [each for each in outcomes if each.began > calm_since]
    failed = [each for each in calm if each.kind not in (OK, REPLAYED, CANCELLED)]
    print(f"{len(calm):,} calls after the last fault, {len(failed)} failed")
    if failed or not calm:
        yield f"calls failed with no fault under way: {failed[:3]}"


def of_writes(outcomes, servers):
    received = Counter(
        call["arguments"]["mark"]
        for server in servers
        for call in server.calls()
        if call["name"].endswith("post")
    )
    told = defaultdict(set)
    for each in outcomes:
        if each.tool.endswith("post"):
            told[each.mark].add(each.kind)
    done = {mark for mark, kinds in told.items() if kinds & {OK, REPLAYED}}
    in_doubt = {mark for mark, kinds in told.items() if kinds & {UNKNOWN, CANCELLED}} - done
    print(f"\n{len(told):,} writes: {len(done):,} answered, {len(in_doubt):,} in doubt")
    for problem, marks in {
        "received twice": [mark for mark, count in received.items() if count > 1],
        "answered but never received": list(done - received.keys()),
        "received but reported as not sent": list(received.keys() - done - in_doubt),
    }.items():
        print(f"{len(marks):9,} {problem}")
        if marks:
            yield f"writes were {problem}: {marks[:5]}"


def of_recovery(recoveries):
    print(f"\n{len(recoveries)} faults; seconds until every token had been answered again")
    by_fault = defaultdict(list)
    for fault, server, seconds, missing in recoveries:
        by_fault[fault].append(seconds)
        if missing:
            yield f"{missing} did not recover from: {server} {fault}"
    for fault, times in sorted(by_fault.items()):
        print(f"{len(times):9} {fault}: at most {max(times):.1f}")


def of_growth(gauges):
    print("\nEarly and late")
    for name in gauges.watched:
        figures = {gauge: gauges.early_and_late(name, gauge) for gauge in GAUGES}
        shown = (f"{early:.0f} to {late:.0f} {gauge}" for gauge, (early, late) in figures.items())
        print(f"{name:>9}", ", ".join(shown))
        for gauge, (early, late) in figures.items():
            before, after = gauges.early_and_late("control", gauge)
            prefects = max(after - before, 0) if name.startswith(("flow", "control")) else 0
            if late - early - prefects > SLACK[gauge]:
                yield f"{name} grew from {early:.0f} to {late:.0f} {gauge}"


def of_logs(logs):
    """Prefect prints the traceback of every failed task, so there only its last line counts."""
    print("\nExceptions on stderr")
    for log in logs:
        text = log.read_text(errors="replace")
        raised = Counter(re.findall(r"^Traceback .*\n(?: .*\n|\n)+([\w.]+)", text, re.MULTILINE))
        print(f"{log.stem:>9} {dict(raised) or 'none'}")
        for name in raised:
            meant = name == "Again" or name.startswith("mcp_actions.errors.")
            if not (meant and log.stem.startswith(("flow", "control"))):
                yield f"{log.stem} printed a traceback of {name}"


def _gist(message):
    message = re.sub(
        r"\b(new_|old_)?(pipe|web|crm)\b(\.\w+)?", "S", message.splitlines()[0] if message else ""
    )
    return re.sub(r"\d{4,}", "N", message)[:150]
