"""Example flows on the demo servers, and the entry points of the maintenance flows."""
