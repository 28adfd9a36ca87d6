"""The pollutants that can be mapped, with their units and plausible ranges."""

from dataclasses import dataclass
from typing import Literal

PollutantName = Literal["pm25", "pm10", "no2", "o3"]

# Litres per mole at 20 °C and 101.3 kPa, the EU's reference conditions for gases.
MOLAR_VOLUME = 24.055


@dataclass(frozen=True)
class Pollutant:
    """What is measured.

    Attributes
    ----------
    name : str
        Used in column and file names.
    label : str
        Shown to people.
    lowest, highest : float
        Readings outside this range are impossible. Monitors read a little below zero in
        clean air. [µg/m³]
    molar_mass : float or None
        For gases, which are also reported in ppb. [g/mol]
    """

    name: PollutantName
    label: str
    lowest: float
    highest: float
    molar_mass: float | None = None
    unit: str = "µg/m³"

    @property
    def lowest_sensor(self) -> float:
        """A particle sensor counts, so it cannot drift below zero as a gas cell can."""
        return -1 if self.molar_mass is None else self.lowest

    @property
    def per_ppb(self) -> float | None:
        """µg/m³ in one ppb, or None for particles.

        >>> round(POLLUTANTS["no2"].per_ppb, 3)
        1.913
        """
        return None if self.molar_mass is None else self.molar_mass / MOLAR_VOLUME


PM25 = Pollutant("pm25", "PM2.5", -20, 2000)
POLLUTANTS: dict[str, Pollutant] = {
    pollutant.name: pollutant
    for pollutant in (
        PM25,
        Pollutant("pm10", "PM10", -20, 6000),
        Pollutant("no2", "NO₂", -20, 2000, molar_mass=46.006),
        Pollutant("o3", "O₃", -20, 1000, molar_mass=47.998),
    )
}
