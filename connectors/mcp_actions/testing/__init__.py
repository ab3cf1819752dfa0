"""Testing flows without their servers, through the `actions` fixture."""
