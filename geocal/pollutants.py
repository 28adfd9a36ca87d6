"""The pollutants that can be mapped, with their units and plausible ranges."""

from dataclasses import dataclass
from typing import Literal

PollutantName = Literal["pm25", "pm10", "no2", "o3"]

# Litres per mole at 20 °C and 101.3 kPa, the EU's reference conditions for gases.
MOLAR_VOLUME = 24.055
# Gases are also reported in ppb. [g/mol]
MOLAR_MASSES = {"no2": 46.006, "o3": 47.998, "co": 28.010, "no": 30.006, "so2": 64.066}


def conversion(pollutant: str | None, unit: str | None, to: str) -> float | None:
    """The factor from `unit` to `to`, or None if there is none."""
    micrograms = {"µg/m³": 1.0, "mg/m³": 1000.0, "ng/m³": 0.001}
    if pollutant in MOLAR_MASSES:
        per_ppb = MOLAR_MASSES[pollutant] / MOLAR_VOLUME
        micrograms |= {"ppb": per_ppb, "ppm": 1000 * per_ppb}
    return micrograms[unit] / micrograms[to] if unit in micrograms and to in micrograms else None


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
    scale : float
        The size of its instruments' noise and of its clean air, as a multiple of PM2.5's.
    """

    name: PollutantName
    label: str
    lowest: float
    highest: float
    scale: float = 1
    unit: str = "µg/m³"

    @property
    def lowest_sensor(self) -> float:
        """A particle sensor counts, so it cannot drift below zero as a gas cell can."""
        return -1 if self.per_ppb is None else self.lowest

    @property
    def per_ppb(self) -> float | None:
        """µg/m³ in one ppb, or None for particles.

        >>> round(POLLUTANTS["no2"].per_ppb, 3)
        1.913
        """
        return conversion(self.name, "ppb", "µg/m³")


PM25 = Pollutant("pm25", "PM2.5", -20, 2000)
POLLUTANTS: dict[str, Pollutant] = {
    pollutant.name: pollutant
    for pollutant in (
        PM25,
        Pollutant("pm10", "PM10", -20, 6000, scale=1.6),
        Pollutant("no2", "NO₂", -20, 2000, scale=1.5),
        Pollutant("o3", "O₃", -20, 1000, scale=2),
    )
}
