"""The web maps: a page for each hour, and the public map over all the hours."""

from geocal.publish.web.hour import hour_map, write_hour_map
from geocal.publish.web.index import write_index, write_switch_page

__all__ = ["hour_map", "write_hour_map", "write_index", "write_switch_page"]
