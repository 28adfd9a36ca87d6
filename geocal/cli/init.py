"""geocal init"""

import os
import shlex
import subprocess
from pathlib import Path
from typing import Annotated

from typer import echo

from geocal.cli.console import track
from geocal.cli.declaring import command
from geocal.cli.flags import Text


@command
def init(
    place: Annotated[
        Text, "[PLACE]", "A town, district or country, as OpenStreetMap has it."
    ] = None,
    *,
    out: Annotated[Path, "REGION.toml", "The region file to write."],
    boundary: Annotated[
        Text, "FILE|W,S,E,N", "Your own outline. PLACE is then only the title."
    ] = None,
    choice: Annotated[int | None, "N", "Which of the places of that name, as listed."] = None,
    pollutant: Annotated[str, "NAME", "pm25, pm10, no2 or o3."] = "pm25",
    timezone: Annotated[Text, "ZONE", "Such as Europe/Sofia, in place of the one found."] = None,
    offline: Annotated[
        bool, "Ask no service: needs --boundary, and gives no elevation or places."
    ] = False,
) -> None:
    """Write a region file for a place: its outline, clock, elevation, places and feeds.

    Nothing is overwritten. Exit status: 0 done, 1 the search failed, 2 bad or ambiguous input.

    \b
    Examples:
      geocal init "Sofia" --out sofia.toml
      geocal init --boundary 23.2,42.6,23.5,42.8 --offline --out sofia.toml
    """
    from geocal.onboarding import start_region
    from geocal.onboarding.nominatim import listed
    from geocal.onboarding.services import OPENSTREETMAP_CREDIT

    region = start_region(
        out,
        place,
        boundary=boundary,
        choice=choice,
        pollutant=pollutant,
        timezone=timezone,
        offline=offline,
        track=track,
    )
    if found := region.place:
        echo(f"Found {found}. {OPENSTREETMAP_CREDIT}. {found.remark}".strip())
        if len(region.matches) > 1 and choice is None:
            echo(f"For another match, give --choice and its number:\n{listed(region.matches)}")
    echo(f"Wrote {', '.join(map(str, region.files))}.")
    echo(f"Time zone {region.timezone}, cells of {region.resolution:,} m.")
    for feed in region.feeds:
        echo(f"{feed.role.title()}: {region.describe(feed)}.")
    for name, site in {f.key_env: f.homepage for f in region.feeds if f.key_env}.items():
        echo(f"Get a key from {site}, and set {name} to it.")
    echo("\nNext:")
    quoted = subprocess.list2cmdline if os.name == "nt" else shlex.join
    for step, path in ("check", out), ("run", out), ("serve", out.parent / region.out):
        echo(f"  geocal {step} {quoted([str(path)])}")
