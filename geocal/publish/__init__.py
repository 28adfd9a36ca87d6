"""Results become files: rasters, tables, maps and the catalogue."""

from geocal.publish.folder import OutputFolder
from geocal.publish.hour_folder import write_hour, write_provisional
from geocal.publish.site import refresh_site

__all__ = ["OutputFolder", "refresh_site", "write_hour", "write_provisional"]
