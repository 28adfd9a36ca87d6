"""The top of a site of several pollutants: one page and catalogue above an output folder each."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from geocal.errors import InputError
from geocal.mapping.grid import Grid
from geocal.progress import Checkpoint
from geocal.publish.folder import PRIVATE_POINTER, SITE_LIST, OutputFolder, listed_in
from geocal.publish.opening import opened, point_to_private, prepare
from geocal.publish.ownership import check_site, has_catalog
from geocal.publish.policy import Policy
from geocal.publish.stac import write_site_catalog
from geocal.publish.stored import newest_summary
from geocal.publish.summary import region_of
from geocal.settings import Region
from geocal.storage import LOCK_WAIT_S, write_record


@contextmanager
def opened_site(
    top: OutputFolder,
    region: Region,
    pollutants: Sequence[str],
    wait_s: float = LOCK_WAIT_S,
    checkpoint: Checkpoint = lambda: None,
) -> Iterator[None]:
    """Have a site to oneself. It is marked as one before any pollutant's folder is made."""
    with opened(top, region, wait_s, checkpoint, check_site):
        if (before := listed_in(top.public)) != list(pollutants):
            write_record(top.public / SITE_LIST, {"site": "geocal", "pollutants": [*pollutants]})
        point_to_private(top)
        try:
            yield
        except InputError:
            if not (before or any(part.public.exists() for part in top.parts())):
                (top.public / SITE_LIST).unlink()
                (top.public / PRIVATE_POINTER).unlink(missing_ok=True)
            raise


def spread_restrictions(part: OutputFolder, region: Region, wait_s: float = LOCK_WAIT_S) -> None:
    """Withdraw from one pollutant's maps what the run of another has learnt to withhold."""
    if not ((area := part.area()) and (newest := newest_summary(part))):
        return
    if part.recall().get("withdrawing") or Policy.of(part).is_stricter_than(Policy.kept_in(part)):
        region = region_of(newest, region)
        with opened(part, region, wait_s):
            prepare(part, region, Grid(area, newest["resolution_m"]), [])


def refresh_top(top: OutputFolder, region: Region) -> None:
    """Bring the page and the catalogue of an `opened_site` up to date with its folders."""
    pollutants = listed_in(top.public)
    if "catalog" in region.products or has_catalog(top):
        write_site_catalog(top, pollutants, region.name)
    if "map" in region.products:
        from geocal.publish.web import write_switch_page

        write_switch_page(top.public, region, pollutants)
