"""The database: what is known on this machine, or shared by several, and is not in git."""
