"""A region from keywords, which are also the flags of the command line."""

from pathlib import Path
from typing import Any

from geocal.provenance import ROLES, TERMS, Terms
from geocal.settings.files import FileOptions
from geocal.settings.region import region_values
from geocal.settings.regions import Regions
from geocal.settings.sources import RULINGS, SENSORS_ONLY, STATIONS_ONLY


def regions_from(path: str | Path | None, keywords: dict[str, Any], origin: str) -> Regions:
    """A region file's settings, if there is one, overridden by the keywords that are not None.

    They are the file's top-level keys; `sensors` and `stations` as paths; those of a source of
    one role; and `FileOptions`, `exclude` and `keep`, plain or after `sensor_` or `station_`.
    """
    values = region_values(Path(path)) if path else {}
    given = {key: value for key, value in keywords.items() if value is not None}
    chosen = given.pop("pollutant", None)
    paths = {role: given.pop(role, None) for role in ROLES}
    shared = {key: given.pop(key) for key in FileOptions.model_fields if key in given}
    rulings = {key: given.pop(key) for key in RULINGS if key in given}
    if "timezone" in shared:
        given["timezone"] = shared["timezone"]
    for role, own_keys in zip(ROLES, (SENSORS_ONLY, STATIONS_ONLY), strict=True):
        options = shared | {
            key: given.pop(prefixed)
            for key in FileOptions.model_fields
            if (prefixed := f"{role[:-1]}_{key}") in given
        }
        # Checked apart, so that a fault in a keyword is not blamed on a source.
        FileOptions.checked(options, origin)
        sources = values.get(role, [])
        if paths[role]:
            sources = [
                _inherit([s for s in sources if isinstance(s, dict)]) | {"files": paths[role]}
            ]
        elif options.get("timezone") == shared.get("timezone"):
            options.pop("timezone", None)  # a source's own zone is a fact about its files
        own = rulings | {key: given.pop(key) for key in own_keys if key in given}
        own |= {k: given.pop(name) for k in RULINGS if (name := f"{role[:-1]}_{k}") in given}
        values[role] = [
            each | own | (options if "files" in each else {}) if isinstance(each, dict) else each
            for each in sources
        ]
    if isinstance(given.get("method"), str) and isinstance(values.get("method"), dict):
        given["method"] = values["method"] | {"name": given["method"]}
    if isinstance(given.get("covariates"), dict) and isinstance(values.get("covariates"), dict):
        given["covariates"] = values["covariates"] | given["covariates"]
    if path:
        is_overridden = any(value is not None for value in keywords.values())
        origin = f"{path} or the {origin.lower()}" if is_overridden else str(path)
    return Regions.checked(values | given, chosen, origin)


def _inherit(replaced: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings that files named by a keyword take over from the sources that they replace."""
    if len(replaced) == 1 and "files" in replaced[0]:
        return replaced[0]
    # The files may hold any of those sensors, so no restriction on publishing them is lifted.
    strict = {term: not getattr(Terms, term) for term in TERMS}
    return {key: rule for key, rule in strict.items() if any(s.get(key) is rule for s in replaced)}
