"""geocal check"""

from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from geocal.cli.console import as_flags, flag_for
from geocal.cli.declaring import command
from geocal.cli.file_flags import NetworkFiles
from geocal.cli.flags import Pollutant, Sensors, Stations, Texts
from geocal.errors import InputError
from geocal.provenance import Role


@command
def check(
    paths: Annotated[Texts, "REGION.toml|FILE...", "A region file, or tables of readings."] = None,
    *,
    sensors: Sensors = None,
    stations: Stations = None,
    pollutant: Pollutant = None,
    offline: Annotated[bool, "Check the settings; try no source."] = False,
    test_alerts: Annotated[bool, "Send a test message to the alerts' addresses."] = False,
    files: NetworkFiles,
) -> None:
    """Show how tables are read, or try a region file and each of its sources.

    The output folders are left alone. Requests to a service are noted in your cache folder, so
    that a run which follows keeps to its limits.

    Exit status: 0 all is well, 1 a service failed, 2 a fault in a setting, a file or a key.

    \b
    Examples:
      geocal check export.csv --timezone Europe/Warsaw
      geocal check --sensors sensors.csv --stations stations.csv
      geocal check --offline example_regions/taiwan.toml
    """
    from geocal.runner.check import check_files, check_regions, is_region_file
    from geocal.settings.keywords import pollutants_in, regions_from

    region_file = Path(paths[0]) if paths and len(paths) == 1 and is_region_file(paths[0]) else None
    tables = None if region_file else paths
    if not (paths or sensors or stations) or (tables and (sensors or stations)):
        raise InputError(
            "Give a region file, or tables: either plain or with --sensors and --stations."
        )
    alerted = []
    if region_file or (sensors and stations):
        given = {"sensors": sensors, "stations": stations, "pollutant": pollutant or None}
        regions = regions_from(region_file, given | files)
        alerted = [regions.listed[name] for name in regions.chosen if regions.listed[name].alerts]
        # A region's check may run in a public log, so it shows no readings.
        findings = check_regions(regions, offline, with_rows=region_file is None)
    else:
        role: Role | None = "sensors" if sensors else "stations" if stations else None
        own = role and role.removesuffix("s")
        for name in files:
            if name.startswith(("sensor_", "station_")) and not name.startswith(f"{own}_"):
                kind = name.partition("_")[0]
                raise InputError(f"{flag_for(name)} has no effect without --{kind}s.")
        if offline:
            raise InputError("--offline has no effect on plain tables. Leave it out.")
        findings = chain.from_iterable(
            check_files(tables or sensors or stations or [], files.options(own), name, role)
            for name in pollutants_in(pollutant or "pm25") or [pollutant]
        )
    if test_alerts and (offline or not alerted):
        raise InputError("--test-alerts needs a region file with [[alerts]], and no --offline.")
    status = 0
    try:
        for finding in findings:
            typer.echo(as_flags(finding.words), err=finding.error is not None)
            status = max(status, finding.error.exit_status if finding.error else 0)
        for region in alerted:
            from geocal.alerts import check_alerts

            typer.echo(f"Alerts: {check_alerts(region, offline, test_alerts)}")
    except InputError as error:
        raise InputError(f"{region_file}: {error}") if region_file else error from None
    if status:
        raise typer.Exit(status)
    if region_file:
        typer.echo(f"{region_file} is valid.")
