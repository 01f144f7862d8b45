"""The `uvr` command."""
