"""Results become files: rasters, tables, maps and the catalogue."""

from geocal.publish.folder import OutputFolder
from geocal.publish.opening import refresh_site, write_hour

__all__ = ["OutputFolder", "refresh_site", "write_hour"]
