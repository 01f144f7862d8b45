"""How a team's exports are read."""

from uvr_core.settings import Settings


class DataSettings(Settings):
    pass
