"""The Flyte graphs and launch plans."""
