"""A region of one pollutant, by the routes that the commands take."""

from geocal.runner.check import check_regions
from geocal.settings.keywords import Regions, regions_from


def read_region(path):
    return regions_from(path, {}).only()


def check_region(region, offline, clock=None):
    regions = Regions({region.pollutant: region}, (region.pollutant,), is_site=False)
    return check_regions(regions, offline, clock)
