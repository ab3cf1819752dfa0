"""The one call path: decide, check, journal, send, retry, log."""
