"""Templates, and the filters that they share. Everything is escaped unless a filter made it."""

import json
import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import urlencode

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60))


def page(
    template: str,
    values: Mapping[str, Any],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> HTMLResponse:
    html = _environment().get_template(template).render(values)
    return HTMLResponse(html.encode(errors="replace"), status, headers)


def link(path: str, /, **query: object) -> str:
    """An address with a query, leaving out what is empty."""
    given = {key: value for key, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    return f"{seconds * 1000:.{1 if seconds < 0.01 else 0}f} ms"


def _ago(moment: float) -> Markup:
    past = time.time() - moment
    text = next((f"{past // size:.0f} {unit} ago" for unit, size in _UNITS if past >= size), None)
    return Markup(f'<time datetime="{_iso(moment)}">{text or "just now"}</time>')


def _clock(moment: float) -> Markup:
    iso = _iso(moment)
    return Markup(f'<time datetime="{iso}" data-clock>{iso}</time>')


def _iso(moment: float) -> str:
    return datetime.fromtimestamp(int(moment), UTC).isoformat()


def _prose(text: str) -> Markup:
    """Our own messages put commands between backticks."""
    pieces = str(escape(text)).split("`")
    if len(pieces) % 2 == 0:
        return escape(text)
    return Markup("".join(f"<code>{p}</code>" if n % 2 else p for n, p in enumerate(pieces)))


def _pretty(value: object) -> str:
    """JSON in which no character is invisible or reorders its neighbours."""
    text = json.dumps(value, indent=2, ensure_ascii=False)
    if text.isascii():
        return text
    return "".join(c if c == "\n" or c.isprintable() else json.dumps(c)[1:-1] for c in text)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mcp_actions.web"),
        autoescape=True,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"link": link, "zip": zip}
    environment.filters |= {
        "ago": _ago,
        "clock": _clock,
        "counted": counted,
        "duration": duration,
        "pretty": _pretty,
        "prose": _prose,
    }
    return environment
