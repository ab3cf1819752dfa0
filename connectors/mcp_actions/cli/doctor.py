"""`doctor`."""

import textwrap
from collections import Counter

from mcp_actions.caller import PERSON
from mcp_actions.cli.console import say, show_json, workspace
from mcp_actions.cli.options import AsJson


def doctor(*, as_json: AsJson = False) -> int:
    """Check that this machine can run the workspace, and say how to mend what is wrong.

    It looks at the database, the key, references, programs, sign-ins, the catalog, rules, and
    tokens left in the registry or the deployments. It starts no server, so it suits a worker's
    start-up. The exit status is 1 for a problem, and 0 for warnings alone.

    ```
    mcp-actions doctor && uv run prefect worker start --pool mcp-actions
    ```
    """
    from mcp_actions.operations.doctor import examine

    findings = examine(workspace(mend=False), PERSON)
    levels = Counter(finding.level for finding in findings)
    if as_json:
        show_json(findings)
    else:
        for finding in findings:
            first, _, more = finding.text.partition("\n")
            say(f"{finding.level:<8} {finding.subject}: {first}")
            for detail in filter(None, (more, finding.fix)):
                say(textwrap.indent(detail, " " * 9))
        counts = [
            f"{levels[level]} {level}{'s' if levels[level] > 1 else ''}"
            for level in ("problem", "warning")
            if levels[level]
        ]
        say(f"\n{', '.join(counts) or 'No problems'}.")
    return int("problem" in levels)
