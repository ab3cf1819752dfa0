"""Python's garbage collector, set for a process that does nothing but serve."""

import gc

# The default of 700 is less than one large result, or a few calls under way. Those are then moved
# up the generations, and collecting takes half of the gateway's time.
NEW_OBJECTS_PER_COLLECTION = 20_000


def collect_rarely() -> None:
    """Call this once start-up is over, and never in somebody else's process."""
    gc.freeze()
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
