"""Errors that are the user's to fix. Interfaces print them as a message, without a traceback."""


class UvrError(Exception):
    """A problem whose message names the cause and the remedy."""


class ConfigError(UvrError):
    """A setting is unknown, has a bad value or contradicts another."""


class DataError(UvrError):
    """The input tables cannot be trained on or scored."""


class BundleError(UvrError):
    """A model bundle is damaged, or does not fit the code or data that it meets."""
