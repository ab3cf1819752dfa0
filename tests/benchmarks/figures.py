"""What every benchmark reports, and the scratch state it runs in."""

import os
import statistics
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch


@dataclass(frozen=True)
class Figure:
    """One cost of ours beside another from the same run. Lower is better for both."""

    name: str
    ours: float
    other: float
    beside: str
    """What `other` is: a peer, a floor, or ourselves on a smaller input."""
    unit: str = "ms"
    at_least: float | None = None
    """Target for how many times as fast we are."""
    at_most: float | None = None
    """Target for how many times as much we cost."""
    floor: float | None = None
    """What the job costs without us, which is shown beside a miss."""

    def row(self):
        if self.at_most is not None:
            ratio = self.ours / self.other
            shown, target = f"{ratio:.2f} times the cost", f"at most {self.at_most:g}"
            met = ratio <= self.at_most
        else:
            ratio = self.other / self.ours
            shown = f"{ratio:.2f} times as fast"
            target = f"at least {self.at_least:g}" if self.at_least else ""
            met = ratio >= (self.at_least or 0)
        ours, other = (f"{float(f'{n:.3g}'):,g} {self.unit}" for n in (self.ours, self.other))
        verdict = "" if met else ", **missed**"
        if self.floor and not met:
            verdict += f"; the floor is {self.other / self.floor:.2f}"
        return f"| {self.name} | {ours} | {self.beside} | {other} | {shown} | {target}{verdict} |"


def show(figures):
    """Print figures as a Markdown table, each as soon as it is measured."""
    print("| What | Ours | Beside | Theirs | Ratio | Target |\n|---|---|---|---|---|---|")
    for figure in figures:
        print(figure.row(), flush=True)


def medians(*jobs, rounds=5, each=1):
    """Median milliseconds per run of each job. They take turns, so that noise hits all alike."""
    times = [[] for _ in jobs]
    for job in jobs:
        job()
    for _ in range(rounds):
        for job, taken in zip(jobs, times, strict=True):
            started = time.perf_counter()
            for _ in range(each):
                job()
            taken.append((time.perf_counter() - started) * 1000 / each)
    return [statistics.median(taken) for taken in times]


@contextmanager
def scratch():
    """A temporary folder that also holds our home folder and Prefect's."""
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "MCP_ACTIONS_HOME": f"{folder}/home",
            "PREFECT_HOME": f"{folder}/prefect",
            "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
            "PYTHON_KEYRING_BACKEND": "keyring.backends.fail.Keyring",
            "DO_NOT_TRACK": "1",
        }
        with patch.dict(os.environ, settings):
            os.environ.pop("MCP_ACTIONS_DATABASE_URL", None)
            # Or whichever side has no bytecode yet would compile its source at every start.
            os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
            yield Path(folder)
