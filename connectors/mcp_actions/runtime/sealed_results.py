"""The results inside a `BatchError`.

Prefect pickles the error of every failed flow run into a file, also with persistence off. A
process pool sends errors back the same way, so the results are encrypted and not left out.
"""

import pickle
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from mcp_actions.errors import KeyUnavailable, SetupError
from mcp_actions.runtime.workspaces import workspace_at

_PURPOSE = "results of a batch"


class SealedResults(list[Any]):
    """A list that is encrypted when it is pickled."""

    def __init__(self, root: Path, results: Iterable[Any]) -> None:
        super().__init__(results)
        self._root = root

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            sealed = workspace_at(self._root).vault.seal(pickle.dumps(list(self)), _PURPOSE)
        except SetupError:
            return _OutOfReach, (len(self),)
        return _unsealed, (self._root, sealed, len(self))


def _unsealed(root: Path, sealed: bytes, count: int) -> Sequence[Any]:
    try:
        return SealedResults(root, pickle.loads(workspace_at(root).vault.unseal(sealed, _PURPOSE)))
    except SetupError:  # the error itself must still load
        return _OutOfReach(count)


class _OutOfReach(Sequence[Any]):
    def __init__(self, count: int) -> None:
        self._count = count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, _position: Any) -> Any:
        raise KeyUnavailable(
            "The results of a stored BatchError are encrypted. Load it with the store and key of "
            "the run that failed. `.failures` needs neither."
        )
