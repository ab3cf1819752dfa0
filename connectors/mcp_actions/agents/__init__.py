"""Front ends for agents: the gateway, and launchers that inject it."""
