import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions.caller import PERSON, Caller
from mcp_actions.errors import NotFound
from mcp_actions.policy import decide, decide_reading
from mcp_actions.policy.decisions import STRICTNESS
from mcp_actions.registry.base import parse
from mcp_actions.registry.patterns import matches, matches_any, remainders
from mcp_actions.registry.records import Registry

SEARCH = "mcp__slack__search"


def registry(slack=None, **rest):
    server = {"command": "slack", "agents": True, "default": "allow", **(slack or {})}
    named = {"personas": {"any": {"tools": ["*"]}}, "projects": {"shop": {"path": "shop"}}}
    return parse(Registry, {"servers": {"slack": server}, **named, **rest})


def rule(settings, tool="search", server="slack", pinned=True, **caller):
    return decide(settings, Caller(**caller), server, tool, pinned=pinned).rule


@pytest.mark.parametrize(
    ("slack", "refused", "let_in", "named"),
    [
        ({"enabled": False}, {}, None, "servers.slack.enabled"),
        ({"agents": False}, {"no_ask": True}, None, "servers.slack.agents"),
        ({"audiences": ["pm"]}, {}, {"audience": "pm"}, "servers.slack.audiences"),
        ({"only_personas": ["any"]}, {}, {"persona": "any"}, "servers.slack.only_personas"),
        ({"only_projects": ["shop"]}, {}, {"project": "shop"}, "servers.slack.only_projects"),
        ({"off_in": ["shop"]}, {"project": "shop"}, {}, "servers.slack.off_in"),
        ({}, {"locked_down": True}, {}, "locked down"),
    ],
)
def test_presence(slack, refused, let_in, named):
    settings = registry(slack)

    decision = decide(settings, Caller(**refused), "slack", "search", pinned=True)

    assert decision.rule == "block"
    assert named in decision.reason
    assert decide_reading(settings, Caller(**refused), "slack") == decision
    assert let_in is None or rule(settings, **let_in) == "allow"


@pytest.mark.parametrize(
    ("policy", "passing"),
    [
        ({}, {"search", "post", "admin"}),
        ({"mode": "allow_all", "denied": ["*admin"]}, {"search", "post"}),
        ({"mode": "deny_all"}, set()),
        ({"mode": "deny_all", "allowed": [SEARCH]}, {"search"}),
        (
            {"mode": "custom", "allowed": ["mcp__slack__*"], "denied": ["*admin"]},
            {"search", "post"},
        ),
        ({"mode": "custom", "allowed": ["mcp__git__*"]}, set()),
    ],
)
def test_modes(policy, passing):
    settings = registry(policy=policy)

    assert {t for t in ("search", "post", "admin") if rule(settings, t) == "allow"} == passing


def test_the_projects_policy_replaces_the_contexts_which_replaces_the_global_one():
    settings = registry(
        policy={"mode": "deny_all", "session": {"mode": "allow_all"}},
        projects={
            "shop": {"path": "a", "policy": {"mode": "allow_all", "denied": [SEARCH]}},
            "blog": {"path": "b"},
        },
    )

    assert rule(settings, context="chat") == "block"
    assert rule(settings) == rule(settings, project="blog") == "allow"
    assert rule(settings, "post", context="chat", project="shop") == "allow"
    refused = decide(settings, Caller(project="shop"), "slack", "search", pinned=True)
    assert refused.reason == f'projects.shop.policy.denied has "{SEARCH}"'


def test_a_persona_narrows_and_never_widens():
    settings = registry(
        {"tools": {"post": "block"}}, personas={"p": {"tools": ["*__s*h", "*post"]}}
    )

    assert [rule(settings, tool, persona="p") for tool in ("search", "post", "react")] == [
        "allow",
        "block",
        "block",
    ]


@pytest.mark.parametrize("caller", [{"persona": "nobody"}, {"project": "nowhere"}, {"persona": ""}])
@pytest.mark.parametrize("server", ["slack", "actions"])
def test_an_unknown_persona_or_project_is_an_error(caller, server):
    with pytest.raises(NotFound):
        rule(registry(), server=server, **caller)


@pytest.mark.parametrize(
    ("tool", "expected", "named"),
    [
        ("get_secret", "allow", '"get_secret"'),
        ("get_secrets", "block", '"*secret*"'),
        ("get_user", "allow", '"get_*"'),
        ("GET_USER", "ask", "servers.slack.default"),
        ("a[0]", "block", '"a[0]*"'),
        ("a0", "ask", "servers.slack.default"),
    ],
)
def test_an_exact_name_beats_the_strictest_pattern_which_beats_the_default(tool, expected, named):
    tools = {"get_*": "allow", "*secret*": "block", "get_secret": "allow", "a[0]*": "block"}
    settings = registry({"default": "ask", "tools": tools})

    decision = decide(settings, Caller(), "slack", tool, pinned=True)

    assert decision.rule == expected
    assert named in decision.reason


def test_an_unpinned_tool_is_at_most_ask_and_no_ask_never_lifts_a_block():
    settings = registry({"tools": {"post": "ask", "purge": "block"}})

    assert rule(settings, pinned=False) == "ask"
    assert rule(settings, "purge", pinned=False) == "block"
    assert rule(settings, "post", no_ask=True) == "allow"
    assert rule(settings, "purge", no_ask=True) == "block"


def test_flows_and_people_answer_to_the_workflows_rules_alone():
    slack = {"agents": False, "default": "block", "workflows": {"tools": {"delete_*": "ask"}}}
    settings = registry(slack, policy={"mode": "deny_all"})

    for caller in (PERSON, Caller(kind="flow", no_ask=True)):
        assert decide(settings, caller, "slack", "post", pinned=False).rule == "allow"
        assert decide(settings, caller, "slack", "delete_all", pinned=True).rule == "ask"
    assert rule(registry({"enabled": False}), kind="flow") == "block"


@pytest.mark.parametrize(
    ("policy", "context", "expected"),
    [
        ({}, "session", "block"),
        ({}, "chat", "allow"),
        ({}, "http", "allow"),
        ({"mode": "allow_all"}, "session", "block"),
        ({"mode": "deny_all"}, "http", "block"),
        ({"mode": "allow_all", "allowed": ["mcp__actions__list_*"]}, "session", "allow"),
        ({"session": {"mode": "allow_all"}}, "session", "allow"),
    ],
)
def test_built_in_tools_have_context_defaults(policy, context, expected):
    assert rule(registry(policy=policy), "list_servers", "actions", context=context) == expected


def test_a_built_in_change_asks_unless_a_persona_names_it_exactly():
    personas = {"any": {"tools": ["*"]}, "admin": {"tools": ["mcp__actions__create_server"]}}
    settings = registry(personas=personas)

    def as_persona(name):
        return rule(settings, "create_server", "actions", context="chat", no_ask=True, persona=name)

    assert [as_persona(name) for name in (None, "any", "admin")] == ["ask", "ask", "allow"]


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, "ask"),
        ({"mode": "deny_all", "allowed": [SEARCH]}, "ask"),
        ({"mode": "deny_all", "allowed": ["mcp__git__*"]}, "block"),
        ({"mode": "allow_all", "denied": [SEARCH]}, "ask"),
        ({"mode": "allow_all", "denied": ["mcp__slack__*"]}, "block"),
    ],
)
def test_reading_follows_the_default_of_a_server_that_the_mode_lets_in(policy, expected):
    settings = registry({"default": "ask", "tools": {"*": "allow"}}, policy=policy)

    assert decide_reading(settings, Caller(), "slack").rule == expected


def test_no_pattern_takes_exponential_time():
    pattern = "*a" * 40 + "*b"  # plain backtracking would not end in this universe
    settings = registry({"tools": {pattern: "block"}}, personas={"p": {"tools": [pattern, "*"]}})

    assert rule(settings, "a" * 5000, persona="p") == "allow"


patterns = st.text("ab_*?", max_size=6)
names = st.text("ab_", min_size=1, max_size=4)


@given(patterns, names, names)
def test_remainders_match_what_the_whole_pattern_matches(pattern, prefix, name):
    assert matches_any(remainders(pattern, prefix), name) == matches(pattern, prefix + name)


@given(
    st.dictionaries(patterns, st.sampled_from(list(STRICTNESS)), max_size=4),
    st.lists(patterns.map("mcp__slack__{}".format), max_size=3),
    names,
)
def test_a_further_layer_never_loosens(tools, listed, tool):
    alone = STRICTNESS[rule(registry({"tools": tools}), tool)]

    for layer, caller in (
        ({"policy": {"mode": "custom", "allowed": listed}}, {}),
        ({"policy": {"mode": "allow_all", "denied": listed}}, {}),
        ({"personas": {"p": {"tools": listed}}}, {"persona": "p"}),
    ):
        assert STRICTNESS[rule(registry({"tools": tools}, **layer), tool, **caller)] >= alone
