"""One flow over other people's servers, added and run as a user would."""

import sys
from pathlib import Path

FLOW = """
    import sys

    from prefect import flow

    from catalog import files, git, over_sse, over_stdio, over_streamable


    @flow
    def report(repo: str, target: str) -> None:
        lines = [git.git_log(repo_path=repo, max_count=5).text]
        for everything in (over_stdio, over_streamable, over_sse):
            lines.append(everything.get_sum(a=20, b=22).text)
            weather = everything.get_structured_content(location="Chicago").data
            assert isinstance(weather.temperature, int | float)
            assert "image" in [part["type"] for part in everything.get_tiny_image().content]
            everything.trigger_long_running_operation(duration=0.2, steps=2)
        files.write_file(path=target, content="\\n".join(lines))


    report(*sys.argv[1:])
"""


def test_a_report_from_git_to_files_with_every_transport(
    workspace, everything, tools, prefect_api, tmp_path
):
    repository, reports = tmp_path / "a repository", tmp_path / "reports"
    reports.mkdir()
    workspace.run("git", "init", "-q", repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    workspace.run("git", "-C", repository, *author, "commit", "--allow-empty", "-m", "Première")

    git = Path(sys.executable).with_name("mcp-server-git")
    files = tools / "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js"
    workspace.cli("add", "git", "--", git, "--repository", repository)
    workspace.cli("add", "files", "--no-sync", "--", tools / "node/bin/node", files, reports)
    workspace.add("over-stdio", everything("stdio"))
    for transport in ("streamable", "sse"):
        workspace.add(f"over-{transport}", everything(transport))
    workspace.cli("sync")

    target = reports / "report.txt"
    done = workspace.python(FLOW, repository, target, env={"PREFECT_API_URL": prefect_api})
    assert "Première" in target.read_text()
    assert target.read_text().count("42.") == 3
    assert done.stderr.count("trigger-long-running-operation: 2/2") == 3
