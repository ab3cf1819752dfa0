"""Secrets, sign-ins, and the key that protects them."""
