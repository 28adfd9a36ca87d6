"""The files at the top of an output folder, which follow the hours in it."""

from collections.abc import Sequence

import pandas as pd

from geocal.publish.folder import OutputFolder
from geocal.settings import Region


def refresh_site(folder: OutputFolder, region: Region, written: Sequence[pd.Timestamp]) -> None:
    """Bring the top of the folder up to date after the hours in `written` have changed."""
    if "map" in region.products and folder.hours():
        from geocal.publish.web import write_index

        write_index(folder, region)
