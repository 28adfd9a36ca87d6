"""The columns of tidy readings."""

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS, Pollutant
from geocal.readings.lexicon import plain

REQUIRED_COLUMNS = ("id", "time", "lon", "lat", "value")

# Averaged over an hour, like `value`.
MEASURED_COLUMNS = (
    "rh",  # %
    "temperature",  # °C
    "value_a",  # the two counters of a twin-channel sensor
    "value_b",
    "corrected",  # `value` after a first step, set by geocal
)
# Describe the instrument or the reading; the hour's latest row speaks for it.
DESCRIPTIVE_COLUMNS = (
    "name",  # a station's name; owners' names for their sensors are never read
    "site_type",  # a station's setting as the agency words it, such as "traffic"
    "elevation",  # m above sea level
    "sensor_type",  # each type is calibrated separately
    "source",  # the name of the feed or file, set by geocal
    "indoor",  # bool
    "hidden",  # bool: the owner asked not to be shown
    "observed_at",  # UTC: when a snapshot reading was really made
)
OPTIONAL_COLUMNS = (
    *MEASURED_COLUMNS,
    *DESCRIPTIVE_COLUMNS,
    "flag",  # what the provider or the reader already knows to be wrong; otherwise "ok"
    "coverage",  # 0 to 1: how much of the hour a row stands for, where the source knows
    "id_is_name",  # bool: the id is a sensor's name, which is private; absent if none is
    "feed",  # the feed that gave the reading, whose terms and correction go with it
)
# True wherever any table says so, and otherwise False.
MARK_COLUMNS = ("indoor", "hidden", "id_is_name")
# Further numbers for a saved model, asked for by `FileOptions.inputs` and averaged like `value`.
INPUT_PREFIX = "input_"


def as_pollutant(given: Pollutant | str) -> Pollutant:
    """A pollutant, or the one of that name.

    >>> as_pollutant("PM2.5").name
    'pm25'
    """
    if isinstance(given, Pollutant):
        return given
    if (name := plain(str(given))) not in POLLUTANTS:
        raise InputError(f"`pollutant` is {given!r}. Give one of {', '.join(POLLUTANTS)}.")
    return POLLUTANTS[name]
