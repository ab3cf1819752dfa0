"""Giving a coding agent the gateway: for one run, or as lasting settings."""
