import asyncio
import os
import random

from mcp_actions import loop
from mcp_actions.upstream.lines import CHUNK, LineReader, LineWriter


def test_lines_of_any_length_arrive_whole_and_in_order():
    chance = random.Random(0)
    sizes = [CHUNK - 1, CHUNK, 3_000_000, *(chance.randint(1, 500) for _ in range(3000)), CHUNK + 1]
    lines = [chance.randbytes(size).replace(b"\n", b" ") for size in sizes]

    async def through_a_pipe():
        outlet, inlet = os.pipe()
        heard, ended = [], asyncio.Event()
        LineReader(outlet, heard.append, ended.set)
        writer = LineWriter(inlet, on_broken=ended.set)
        for line in lines:
            writer.write(line)
        await writer.drain()
        assert writer.close() == writer.position
        await ended.wait()
        return heard

    assert loop.run(through_a_pipe()) == lines
