"""Pinned listings to Python: names, types, modules, stubs, and saving them safely."""
