"""Whether this machine can run the workspace. It starts no server and changes nothing."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from mcp_actions.caller import Caller
from mcp_actions.credentials.masking import mask
from mcp_actions.credentials.shapes import hide, hide_in_message, spans
from mcp_actions.errors import ActionError, MissingReference
from mcp_actions.operations import catalog_drift, catalog_files, pasted
from mcp_actions.operations.doctor_files import check_deployments, check_flow_names
from mcp_actions.operations.findings import Finding
from mcp_actions.operations.rule_checks import idle_rules
from mcp_actions.operations.servers import settings_of
from mcp_actions.registry.base import parse
from mcp_actions.registry.server import Server
from mcp_actions.upstream.programs import find_program
from mcp_actions.workspace import Workspace

_ServerCheck = Callable[[Workspace, Caller, Server], Iterator[Finding]]

_KEY_PLACES = {"environment": "MCP_ACTIONS_KEY", "keyring": "the keyring", "file": "a file"}
_REPLACE_TOKEN = (
    "Treat it as compromised, since this file is committed: revoke it, issue a new one, store "
    "that with `mcp-actions secret set NAME`, and write ${secret:NAME} in its place."
)


def examine(ws: Workspace, caller: Caller) -> list[Finding]:
    """Run every check that can be run. No finding holds a secret."""
    caller.require_admin()
    findings: list[Finding] = []

    def passes(subject: str, check: Callable[[], Iterable[Finding]]) -> bool:
        try:
            findings.extend(check())
        except (ActionError, OSError) as error:
            text = hide_in_message(mask(str(error)))
            if all(text != finding.text for finding in findings):  # one cause, one finding
                findings.append(Finding("problem", subject, text))
            return False
        return True

    if passes("database", partial(_database, ws)):
        passes("key", partial(_key, ws))
    readable = passes("registry", partial(_registry, ws))
    passes("registry", partial(_tokens_in_text, ws, comments_only=readable))
    if readable:
        once_pasted = cache(lambda: {secret.name for secret in ws.secrets.list() if secret.pasted})
        for server in ws.registry.servers.values():
            before = len(findings)
            checks: list[_ServerCheck] = [_tokens, partial(_pasted, once_pasted)]
            if server.enabled:
                checks += [_references, _program, _sign_in, _drift]
            passed = [passes(server.name, partial(check, ws, caller, server)) for check in checks]
            if all(passed) and len(findings) == before:
                findings.append(Finding("ok", server.name, _state(ws, server)))
        passes("catalog", partial(_catalog, ws, caller))
        passes("rules", partial(_rules, ws))
    passes("deployments", partial(check_deployments, ws.root))
    passes("flows", partial(check_flow_names, ws.root))
    return findings


def _database(ws: Workspace) -> Iterator[Finding]:
    if not ws.store.exists():
        yield Finding("ok", "database", f"None yet. It will be {ws.store.location}.")
        return
    with ws.store.transaction():
        pass
    yield Finding("ok", "database", ws.store.location)


def _key(ws: Workspace) -> Iterator[Finding]:
    key = ws.vault.check()
    text = f"{key.fingerprint}, from {_KEY_PLACES[key.place]}." if key else "None is needed yet."
    yield Finding("ok", "key", text)


def _registry(ws: Workspace) -> Iterator[Finding]:
    registry = ws.registry
    yield Finding("ok", "registry", str(ws.registry_file.path))
    if any(spans(url) for url in registry.inbox.notify):
        yield Finding("problem", "registry", "inbox.notify holds a raw token.", _REPLACE_TOKEN)


def _tokens_in_text(ws: Workspace, *, comments_only: bool) -> Iterator[Finding]:
    """What the parsed registry cannot show: its comments, or all of it while it has a mistake."""
    lines = ws.registry_file.path.read_text("utf-8-sig", "replace").split("\n")
    for number, line in enumerate(lines, 1):
        setting, *comment = re.split(r"(?:^|\s)#", line, maxsplit=1)
        in_comment = any(hide_in_message(text) != text for text in comment)
        if in_comment or (not comments_only and spans(setting)):
            problem = f"Line {number} holds a raw token{' in a comment' if in_comment else ''}."
            yield Finding("problem", "registry", problem, _REPLACE_TOKEN)


def _tokens(ws: Workspace, caller: Caller, server: Server) -> Iterator[Finding]:
    settings = settings_of(server)
    for field in pasted.find(settings):
        yield Finding("problem", server.name, f"{field} holds a raw token.", _REPLACE_TOKEN)
    for field, _, text in pasted.texts(settings):
        if field.startswith(("env.", "headers.")) and re.fullmatch(r"(\w+ )?\$[A-Z_]+", text):
            problem = f"{field} has a $NAME without braces, which is sent as it stands."
            yield Finding("warning", server.name, problem, "Write ${NAME}.")


def _pasted(
    once_pasted: Callable[[], set[str]], ws: Workspace, caller: Caller, server: Server
) -> Iterator[Finding]:
    found = pasted.references_in(settings_of(server))
    for name in sorted({reference.name for reference in found if reference.source == "secret"}):
        if name in once_pasted():
            problem = f"Its secret {name} is still the token that was pasted in clear."
            yield Finding("problem", server.name, problem, pasted.advice(name))


def _references(ws: Workspace, caller: Caller, server: Server) -> Iterator[Finding]:
    found = pasted.references_in(settings_of(server))
    needed = {str(reference) for reference in found if reference.fallback is None}
    # Each by itself first, since a check of the whole stops at the first that is missing.
    alone = [parse(Server, {"name": server.name, "command": text}) for text in sorted(needed)]
    reasons = [ws.references.check(each, caller) for each in alone]
    for reason in filter(None, reasons if any(reasons) else [ws.references.check(server, caller)]):
        yield Finding("problem", server.name, mask(reason.removeprefix(f"{server.name}: ")))


def _program(ws: Workspace, caller: Caller, server: Server) -> Iterator[Finding]:
    if not server.command:
        return
    fill = partial(ws.references.fill_text, caller=caller, server_name=server.name, record=False)
    try:
        command = fill(server.command)
        folder = ws.root / os.path.expanduser(fill(server.cwd or ""))  # noqa: PTH111 - never raises
        search = {"PATH": fill(server.env["PATH"])} if "PATH" in server.env else {}
    except MissingReference:
        return  # `_references` names it
    edit = f"`mcp-actions edit {server.name}"
    if not folder.is_dir():
        text = f"Its folder {hide(server.cwd or '')} does not exist."
        yield Finding("problem", server.name, text, f"Create it, or run {edit} --cwd DIR`.")
    if not find_program(command, folder, search):
        text = f"Its program {hide(server.command)} is not on PATH, or is not executable."
        yield Finding("problem", server.name, text, f"Install it, or run {edit} -- COMMAND ...`.")


def _sign_in(ws: Workspace, caller: Caller, server: Server) -> Iterator[Finding]:
    state = ws.sign_ins.state(server)
    if state.status in ("signed_out", "failed"):
        fix = f"Run `mcp-actions login {server.name}`."
        if not ws.store.exists():
            fix += " On a worker, set MCP_ACTIONS_DATABASE_URL and MCP_ACTIONS_KEY instead."
        yield Finding("problem", server.name, f"{state.text}. {state.reason or ''}".strip(), fix)


def _drift(ws: Workspace, caller: Caller, server: Server) -> Iterator[Finding]:
    sync = f"Run `mcp-actions sync {server.name}`."
    if ws.listings.pinned(server.name) is None:
        yield Finding("problem", server.name, "It was never synced, so it has no actions.", sync)
    elif ws.store.exists():
        seen = ws.listings.seen(server)
        if seen and seen.error:
            text = f"The last attempt to list it failed: {seen.error}"
            yield Finding("warning", server.name, text, f"Try `mcp-actions tools {server.name}`.")
        if drift := catalog_drift.drift(ws, caller, server.name):
            breaking = sum(change.verdict == "breaking" for change in drift.changes)
            text = (
                "Its pinned listing is stale: when last seen it differed in "
                f"{len(drift.changes)} place(s), {breaking} breaking."
            )
            yield Finding("problem" if breaking else "warning", server.name, text, sync)


def _state(ws: Workspace, server: Server) -> str:
    return f"{ws.sign_ins.state(server).text or 'Ready'}." if server.enabled else "Disabled."


def _catalog(ws: Workspace, caller: Caller) -> Iterator[Finding]:
    if not (ws.root / "catalog").exists():
        return  # each server that needs one says so
    if files := catalog_files.generate(ws, caller, check=True).files:
        text = f"It is stale. These do not match the pinned listings: {', '.join(files)}."
        yield Finding("problem", "catalog", text, "Run `mcp-actions generate`.")
    else:
        yield Finding("ok", "catalog", "It matches the pinned listings.")


def _rules(ws: Workspace) -> Iterator[Finding]:
    return (Finding("warning", "rules", rule.problem, rule.fix) for rule in idle_rules(ws))
