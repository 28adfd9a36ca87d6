"""How readings become a surface."""

from typing import Literal

from pydantic import Field

from geocal.settings.base import Settings


class MethodSettings(Settings):
    """The `[method]` table of a region file.

    Attributes
    ----------
    name : {"auto", "paper", "kriging"}
        The method, from docs/method.md.
    bandwidth_m : float or None
        b in the kernel exp(-d²/b²), which is √2 times mgwr's bandwidth. By default it is
        cross-validated. [m]
    covariates : tuple of str
        Further terms in the regressions: `rh`, `temperature` or both. `auto` always uses humidity.
    idw_power, idw_neighbours : float, int
        The exponent of IDW, and how many sensors it draws on. Under `auto` they shape only the
        coefficient rasters.
    reach_m : float
        An instrument informs the map up to this far away. [m]
    history_hours : int
        How many earlier hours `auto` learns from.
    """

    name: str = "auto"
    bandwidth_m: float | None = Field(default=None, gt=0)
    covariates: tuple[Literal["rh", "temperature"], ...] = ()
    idw_power: float = Field(default=2, gt=0, le=10)
    idw_neighbours: int = Field(default=30, ge=1, le=200)
    reach_m: float = Field(default=50_000, gt=0)
    history_hours: int = Field(default=72, ge=0, le=720)
