"""The online store and the ranking service."""
