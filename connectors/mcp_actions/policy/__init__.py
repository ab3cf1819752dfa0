"""Who may call what: pure functions from a caller and a tool to a decision with its reason."""

from mcp_actions.policy.decisions import Decision, decide, decide_reading
from mcp_actions.policy.modes import rule_name
from mcp_actions.policy.presence import check_caller, withheld

__all__ = ["Decision", "check_caller", "decide", "decide_reading", "rule_name", "withheld"]
