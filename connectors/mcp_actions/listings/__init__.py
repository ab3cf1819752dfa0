"""What servers offer: the listing pinned in git, the one last seen, and how they differ."""
