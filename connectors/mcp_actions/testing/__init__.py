"""Test flows without a server. See docs/testing.md."""
