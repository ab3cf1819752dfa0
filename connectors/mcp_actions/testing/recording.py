"""Real answers, kept in a file for later test runs."""

import json
from collections.abc import Awaitable, Callable
from pathlib import Path

from mcp_actions.credentials.masking import masked
from mcp_actions.errors import RequestRefused
from mcp_actions.files import Json, write_atomically

_AGAIN = "Record it with `pytest --record-actions`."


class Recording:
    def __init__(self, path: Path, *, record: bool) -> None:
        self._path = path
        self._record = record
        if not record and not path.exists():
            raise AssertionError(f"There is no recording {path}. {_AGAIN}")
        self._exchanges: list[Json] = [] if record else json.loads(path.read_bytes())

    async def answer(
        self, server: str, method: str, params: Json, real: Callable[[], Awaitable[Json]]
    ) -> Json:
        """Equal requests get their answers in the recorded order, each once."""
        request = {"server": server, "method": method, "params": json.loads(json.dumps(params))}
        if self._record:
            return await self._recorded(request, real)
        for position, exchange in enumerate(self._exchanges):
            if exchange["request"] == request:
                del self._exchanges[position]
                if "refusal" in exchange:
                    raise RequestRefused(exchange["refusal"], raw=exchange["result"])
                return dict(exchange["result"])
        raise AssertionError(f"{self._path.name} has no unused answer to {request}. {_AGAIN}")

    async def _recorded(self, request: Json, real: Callable[[], Awaitable[Json]]) -> Json:
        try:
            result = await real()
        except RequestRefused as error:
            self._exchanges.append({"request": request, "refusal": str(error), "result": error.raw})
            raise
        self._exchanges.append({"request": request, "result": result})
        return result

    def save(self) -> None:
        if self._record and self._exchanges:
            text = json.dumps(masked(self._exchanges), indent=2)
            write_atomically(self._path, f"{text}\n".encode())
