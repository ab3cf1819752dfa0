import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_actions.credentials.shapes import hide, hide_in_message, spans
from mcp_actions.operations import pasted

# Put together here, so that secret scanners leave this file alone.
OPAQUE = "q7Zr2Lm9" + "Xc4Vb8Nw1Ks6"
RANDOM = OPAQUE + "Hd3Jf5Gt0Py7Ua2E"
MARKED = "ghp" + "_" + RANDOM


@pytest.mark.parametrize(
    ("settings", "token"),
    [
        *[
            ({"env": {name: "hunter2"}}, "hunter2")
            for name in ("API_KEY", "apikey", "aPi_KeY", "DbPassword", "DB_PASS", "slack.token")
        ],
        ({"env": {"ANYTHING": MARKED}}, MARKED),
        ({"env": {"ANYTHING": RANDOM}}, RANDOM),
        ({"env": {"MAPS_KEY": OPAQUE}}, OPAQUE),
        ({"env": {"TOKEN_FOR_CI": OPAQUE}}, OPAQUE),
        ({"env": {"AWS_SECRET_ACCESS_KEY": f"/Q{OPAQUE}+x"}}, f"/Q{OPAQUE}+x"),
        ({"env": {"DATABASE_URL": "postgresql://app:p%40ss@db.test:5432/x"}}, "p%40ss"),
        ({"env": {"DATABASE_URL": "postgresql://token:p@ss@db.test/x"}}, "p@ss"),
        ({"env": {"DSN": "Server=db;Password=hunter2;Pooling=true"}}, "hunter2"),
        ({"env": {"HEADERS": f'{{"Authorization": "Bearer {OPAQUE}", "V": "1"}}'}}, OPAQUE),
        ({"env": {"TOKEN": f"${{TOKEN:-{OPAQUE}}}"}}, f"${{TOKEN:-{OPAQUE}}}"),
        ({"env": {"AUTH_HEADER": "Basic dTpw"}}, "dTpw"),
        ({"env": {"ANYTHING": "Bearer plain-words"}}, "plain-words"),
        ({"url": "https://crm.test/sse?key=events-key-0000"}, "events-key-0000"),
        ({"headers": {"Authorization": "Bearer abc123"}}, "abc123"),
        ({"headers": {"authorization": "Basic dTpw"}}, "dTpw"),
        ({"headers": {"X-API-KEY": "hunter2"}}, "hunter2"),
        ({"headers": {"Cookie": "a=1; b=2"}}, "a=1; b=2"),
        ({"args": ["--api-key", "hunter2", "--verbose"]}, "hunter2"),
        ({"args": ["--Access-Token=hunter2"]}, "hunter2"),
        ({"args": ["run", "-e", "API_TOKEN=hunter2", "image"]}, "hunter2"),
        ({"args": ["--header", f"Authorization:Bearer {OPAQUE}"]}, OPAQUE),
        ({"args": ["-c", "server --password hunter2 --stdio"]}, "hunter2"),
        ({"args": [MARKED]}, MARKED),
        ({"url": "https://crm.test/mcp?v=1&apiKey=hunter2&x=2"}, "hunter2"),
        ({"url": f"https://crm.test/mcp?key={OPAQUE}"}, OPAQUE),
        ({"url": f"https://crm.test/s/{RANDOM}/mcp"}, RANDOM),
        ({"url": "https://me:hunter2@crm.test/mcp"}, "hunter2"),
        ({"oauth": {"client_id": "app", "client_secret": "hunter2"}}, "hunter2"),
        ({"oauth": {"exchange": {"subject_token": "hunter2"}}}, "hunter2"),
    ],
)
def test_the_token_and_nothing_else_is_hidden(settings, token):
    assert len(pasted.find(settings)) == 1
    assert repr(pasted.hidden(settings)) == repr(settings).replace(token, "***")
    assert pasted.unhidden(pasted.hidden(settings), settings) == settings


@pytest.mark.parametrize(
    "settings",
    [
        {"env": {"TOKEN": "${TOKEN}", "A": "${secret:api_token}", "B": "${prefect:api-key}"}},
        {"env": {"DB_PASSWORD": "${DB_PASSWORD:-postgres}", "TOKEN": "", "API_KEY": "<your key>"}},
        {"env": {"MAX_TOKENS": "40960", "TOKENIZER": "cl100k_base", "USE_TOKEN": "true"}},
        {"env": {"TOKEN_FILE": "token", "TOKEN_URL": "https://id.test/token", "PWD": "/srv"}},
        {"env": {"GOOGLE_APPLICATION_CREDENTIALS": "/etc/sa.json", "SSH_KEY": "~/.ssh/id_ed25519"}},
        {"env": {"PROJECT_KEY": "ENG", "SORT_KEY": "created_at", "AUTH": "oauth", "AUTHOR": "x"}},
        {"env": {"SECRET_BACKEND": "vault", "TOKEN_TTL": "3600", "MODEL": "gpt-4o-2024-08-06"}},
        {"env": {"FOLDER_ID": RANDOM, "TENANT": "3f2b8c1e-9a4d-4e7b-8c6f-1d2e3f4a5b6c"}},
        {"env": {"CLASS": "AbstractSingletonProxyFactoryBean2ForTheWin"}},
        {"args": ["-y", "@modelcontextprotocol/server-github@2025.4.8", "--no-token", "serve"]},
        {"args": ["run", "-e", "GITHUB_TOKEN", "ghcr.io/x/y@sha256:" + "9f86d081" * 8]},
        {"args": ["--from", "git+https://git.test/x@" + "a94a8fe5" * 5, "sk-learn-mcp-server-x"]},
        {"args": ["--token", "${TOKEN}", "--token-file", "t", "--api-key", "--verbose"]},
        {"args": ["--header", "Authorization:${AUTH}", "--allow-secret", "read"]},
        {"headers": {"Authorization": "Bearer ${secret:crm}", "Notion-Version": "2022-06-28"}},
        {"url": "https://auth.test:8443/v1/token/mcp?api_key=${KEY}&project=ENG"},
        {"url": "https://me:${PASSWORD}@crm.test/3f2b8c1e-9a4d-4e7b-8c6f-1d2e3f4a5b6c/mcp"},
        {"url": "http://token:8080/mcp"},
        {"oauth": {"client_id": RANDOM, "auth_method": "client_secret_post"}},
        {"oauth": {"scopes": ["secret:read", "token:write"], "resource": "urn:secret:api"}},
        {"oauth": {"exchange": {"subject_token_type": "urn:ietf:params:oauth:token-type:jwt"}}},
        {"tools": {"get_token": "block"}},
    ],
)
def test_ordinary_values_raise_no_alarm(settings):
    assert pasted.find(settings) == []


def test_a_message_keeps_its_words_and_loses_its_tokens():
    plain = "Invalid token: expired. Run `mcp-actions secret set crm_token` for ${secret:crm}."
    assert hide_in_message(plain) == plain
    assert hide_in_message(f"Unused: ['{MARKED}', 'KEY={OPAQUE}']") == "Unused: ['***', 'KEY=***']"


PIECES = [
    *string.punctuation,
    " ",
    "\n",
    "${",
    ":-",
    "://",
    "token",
    "Bearer ",
    "é",
    MARKED,
    OPAQUE,
]


@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.sampled_from(["", "TOKEN"]))
def test_spans_never_overlap_and_a_marked_token_never_shows(text, name):
    edges = [edge for span in spans(text, name) for edge in (span.start, span.end)]
    assert edges == sorted(edges)
    assert all(0 <= edge <= len(text) for edge in edges)
    assert not hide(f"{text}}} {MARKED}", name).endswith(MARKED)


@pytest.mark.parametrize("piece", ["a=", "token=", "://a:", "sk-", "--a ", "${", "eyJ-", "aB1"])
def test_a_long_value_is_read_in_linear_time(piece):
    assert len(hide(piece * 50_000)) <= len(piece) * 50_000  # the test's time limit is the check
