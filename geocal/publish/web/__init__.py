"""The web maps: a page for each hour, and the public map over the recent hours."""

from geocal.publish.web.index import write_index
from geocal.publish.web.page import hour_map, write_hour_map

__all__ = ["hour_map", "write_hour_map", "write_index"]
