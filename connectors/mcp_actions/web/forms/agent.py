"""The fields that say who an agent is."""

from typing import get_args

from mcp_actions.caller import Audience, Context
from mcp_actions.errors import InvalidSettings
from mcp_actions.files import Json
from mcp_actions.web.forms.fields import Fields


def agent_of(fields: Fields, default_context: Context) -> Json:
    """Keyword arguments for a `Caller`."""
    audience, context = fields["audience"] or "interactive", fields["context"] or default_context
    if audience not in get_args(Audience) or context not in get_args(Context):
        raise InvalidSettings("Choose the audience and the context from their lists.")
    return {
        "audience": audience,
        "context": context,
        "persona": fields["persona"] or None,
        "project": fields["project"] or None,
        "locked_down": bool(fields["locked_down"]),
        "no_ask": bool(fields["no_ask"]),
    }
