"""Schema documents of other tools, read as contracts."""
