"""How to read a user's table."""

from geocal.settings.base import Settings, TimeZone


class FileOptions(Settings):
    """What a table cannot say about itself.

    Attributes
    ----------
    timezone : str or None
        The zone of times that carry no offset.
    """

    timezone: TimeZone | None = None
