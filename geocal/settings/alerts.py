"""The places that people are warned about."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from geocal.pollutants import PollutantName
from geocal.scales import Scale
from geocal.settings.base import Settings, matching

_VARIABLE = matching(
    r"(?!\d)\w+", "give the name of an environment variable, and put the URLs in that"
)


class Alert(Settings):
    """One `[[alerts]]` table of a region file. None of it is published.

    Attributes
    ----------
    name : str
        The place, as its messages call it.
    lon, lat : float
        Where it is. [degrees]
    above : float or str
        The level in µg/m³. Or the English name of a category of the map's scale, such as "Poor", to
        warn when the air reaches it. The first category warns when the air leaves it.
    pollutant : str or None
        In a site of several pollutants, the one to watch. By default, the first.
    notify_env : str
        The environment variable that holds the Apprise URLs.
    """

    name: str = Field(min_length=1, max_length=200)
    lon: float = Field(ge=-180, le=180)
    lat: float = Field(ge=-90, le=90)
    above: float | str = Field(union_mode="left_to_right")
    pollutant: PollutantName | None = None
    notify_env: Annotated[str, _VARIABLE] = "GEOCAL_NOTIFY"

    @field_validator("above", mode="wrap")
    @classmethod
    def _is_a_level(cls, given: Any, parse: Any) -> float | str:
        above = parse(given) if type(given) in (int, float, str) else 0
        if not (isinstance(above, str) or above > 0):
            raise ValueError("give a number above 0, in µg/m³, or the name of a category")
        return above

    def level(self, scale: Scale) -> float:
        """The highest value that raises no alert. [µg/m³]"""
        if not isinstance(self.above, str):
            return float(np.float32(self.above))
        names = [category.name.casefold() for category in scale.categories]
        wanted = self.above.strip().casefold()
        if wanted not in names:
            choices = ", ".join(category.name for category in scale.categories)
            raise ValueError(f"alerts: above = {self.above!r} is not a number or one of {choices}")
        # All air is at least in the first category, so that one is passed by leaving it.
        position = max(names.index(wanted), 1)
        # Rasters hold float32.
        return float(np.nextafter(np.float32(scale.categories[position].low), np.float32(0)))
