"""One MCP server in front of all the others, under one caller's rules.

A request passes through, in this order:

- `stdio`, or `guard`, `http` and `exchange`: the transport.
- `conversation`, with `handshakes` and `rounds`: the protocol era.
- `relay`, with `asking`: what each method does. `turn` is its way back to the agent.

`gateway` keeps what a caller is offered (a `menu`) current, and `refresher` lists servers anew.
"""
