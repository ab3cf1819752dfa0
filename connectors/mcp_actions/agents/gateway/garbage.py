"""Python's garbage collector, set for a process that does nothing but serve."""

import gc

from mcp_actions import loop

# The default of 700 is less than one large result, or a few calls under way. Those are then moved
# up the generations, and collecting takes half of the gateway's time.
NEW_OBJECTS_PER_COLLECTION = 20_000
# With so few collections, what has lived for a while, such as a closed connection, would wait
# hours for a full one.
FULL_COLLECTION_EVERY = 20.0


def collect_rarely() -> None:
    """Call this once start-up is over, and never in somebody else's process."""
    gc.freeze()
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    loop.get().call_soon_threadsafe(_collect_by_the_clock)


def _collect_by_the_clock() -> None:
    gc.collect()
    loop.get().call_later(FULL_COLLECTION_EVERY, _collect_by_the_clock)
