"""Tables in any usual form become tidy readings, and tidy readings become hourly means.

Tidy readings have the columns `id` (text), `time` (UTC), `lon`, `lat` (degrees) and `value`
(µg/m³), one row per reading. They may also have the columns in `OPTIONAL_COLUMNS`.
"""

from geocal.readings.boundary import read_boundary
from geocal.readings.files import read_readings
from geocal.readings.hourly import hourly_means
from geocal.readings.vocabulary import OPTIONAL_COLUMNS, REQUIRED_COLUMNS

__all__ = ["OPTIONAL_COLUMNS", "REQUIRED_COLUMNS", "hourly_means", "read_boundary", "read_readings"]
