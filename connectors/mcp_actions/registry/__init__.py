"""`connectors/registry.toml`, as frozen records."""
