"""Signing in, on `mcp.client.oauth` with our database as its store.

`sign_ins` is the way in. It, `standing` and `bearer` load neither the SDK's OAuth client nor
the key until a server turns out to have a sign-in.
"""
