"""The `mmad` command."""
