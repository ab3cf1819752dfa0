"""All that a person can do, written once for the command line, the web and the built-in tools.

Operations block, take the workspace and the acting party, return plain records and never print.
"""
