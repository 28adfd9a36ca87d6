"""How the web maps look."""

from geocal.settings.base import Settings


class MapSettings(Settings):
    """The `[map]` table of a region file."""

    tiles: str = "https://tile.openstreetmap.org/{z}/{x}/{y}.png"
