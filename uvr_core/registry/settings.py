"""How a daily fleet looks after itself."""

from uvr_core.settings import Settings


class OperationsSettings(Settings):
    pass
