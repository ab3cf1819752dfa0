import json


def test_a_flow_runs_an_agent_as_the_workflow_audience(workspace, slack, scripted, prefect_api):
    workspace.add("desk", scripted(), agents=True, audiences=["interactive"])
    workspace.set("personas.reader.tools", ["mcp__slack__search", "mcp__desk__*"])
    (workspace.root / "shop").mkdir()
    workspace.set("projects.shop.path", "shop")

    done = workspace.python(
        """
        from prefect import flow
        from mcp_actions import run_agent

        @flow
        def triage():
            run_agent("claude", "Sum up.", persona="reader", project="shop")
            return run_agent("claude", "Sum up.", persona="reader", project="shop")

        print(triage())
        """,
        env={
            "PREFECT_API_URL": prefect_api,
            "PREFECT_RESULTS_PERSIST_BY_DEFAULT": "true",
            "STAND_IN": json.dumps({"calls": [("slack", "search")]}),
        },
    )

    seen = json.loads(done.stdout)
    assert (seen["stdin"], seen["args"][-1]) == ("Sum up.", "-p")
    assert seen["tools"] == ["mcp__slack__search"]
    assert seen["cwd"] == str(workspace.root / "shop")
    assert len(slack.calls()) == 2
    assert "desk is withheld: it is not for the workflow audience" in done.stderr


def test_an_agent_that_fails_or_overruns_is_an_error(workspace, temporary):
    done = workspace.python(
        """
        import os
        import psutil
        from mcp_actions import ActionError, run_agent

        for script, timeout in ('{"status": 3}', None), ('{"wait": "running"}', 1):
            os.environ["STAND_IN"] = script
            try:
                run_agent.fn("claude", "go", timeout=timeout)
            except ActionError as error:
                print(type(error).__name__, error)
        print(psutil.Process().children())
        """
    )

    failed, overran, left_running = done.stdout.splitlines()
    assert failed == "ToolError claude ended with status 3: out of credit"
    assert overran.startswith("OutcomeUnknown claude did not finish within 1 s")
    assert left_running == "[]"
    assert not list(temporary.iterdir())


def test_a_retried_flow_does_not_run_the_agent_again(workspace, slack, prefect_api):
    done = workspace.python(
        """
        import json
        import os
        from prefect import flow
        from mcp_actions import run_agent

        answers = []

        @flow(retries=1)
        def triage():
            os.environ["STAND_IN"] = json.dumps({"calls": [("slack", "react")]})
            answers.append(run_agent("claude", "React."))
            os.environ["STAND_IN"] = json.dumps({"calls": [("slack", "react")], "status": 1})
            run_agent("claude", "React, and fail halfway.")

        error = triage(return_state=True).result(raise_on_failure=False)
        print(answers[0] == answers[1], type(error).__name__)
        """,
        env={"PREFECT_API_URL": prefect_api},
    )

    assert done.stdout.split() == ["True", "OutcomeUnknown"]
    assert len(slack.calls("react")) == 2
    assert [item.kind for item in workspace.open().inbox.open_items()] == ["unknown_outcome"]
