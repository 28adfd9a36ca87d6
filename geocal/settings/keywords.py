"""A region file and keywords, which are also the flags, become a `Region` for each pollutant."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from geocal.errors import InputError
from geocal.pollutants import PM25, POLLUTANTS
from geocal.provenance import ROLES, TERMS, Terms
from geocal.settings.files import FileOptions
from geocal.settings.region import CORRECTS, Region, region_values
from geocal.settings.sources import RULINGS, SENSORS_ONLY, STATIONS_ONLY
from geocal.settings.webmap import OwnScale


@dataclass(frozen=True)
class Regions:
    """A region for each pollutant. All have the site's own `out` and `private`.

    Attributes
    ----------
    listed : dict
        By pollutant, in the order of the page's switch.
    chosen : tuple of str
        Those that are to be mapped now. A keyword can choose among a file's.
    is_site : bool
        Whether they were given as a list, even of one, and so get a folder each.
    """

    listed: dict[str, Region]
    chosen: tuple[str, ...]
    is_site: bool

    @classmethod
    def checked(cls, values: dict[str, Any], chosen: Any, origin: str) -> Self:
        """A region file's `values`, with any pollutants that a keyword has `chosen`."""
        stated = values.get("pollutant")
        is_site = pollutants_in(stated) is not None or pollutants_in(chosen) is not None
        asked = _names(next(p for p in (chosen, stated, PM25.name) if p is not None), origin)
        # A file's list stays the site's, whichever of its pollutants a keyword chooses.
        shown = _names(stated, origin) if pollutants_in(stated) is not None else []
        names = list(dict.fromkeys([*shown, *asked]))
        listed = {name: Region.checked(_values_for(name, names, values), origin) for name in names}
        if len(names) > 1:
            _check_shared(listed[names[0]], origin)
        own = {name: region.with_own_sources() for name, region in listed.items()}
        return cls(own, tuple(asked), is_site)

    @property
    def first(self) -> Region:
        """For the settings that all share."""
        return self.listed[self.chosen[0]]

    def only(self) -> Region:
        if len(self.chosen) > 1:
            raise InputError(
                f"This takes one pollutant at a time, not {' and '.join(self.chosen)}. Choose "
                f'one, as with `pollutant="{self.chosen[0]}"`.'
            )
        return self.first


def regions_from(path: str | Path | None, keywords: dict[str, Any]) -> Regions:
    """A region file's settings, if there is one, overridden by the keywords that are not None.

    They are the file's top-level keys; `sensors` and `stations` as paths; those of a source of
    one role; and `FileOptions`, `exclude` and `keep`, plain or after `sensor_` or `station_`.
    """
    values = region_values(Path(path)) if path else {}
    given = {key: value for key, value in keywords.items() if value is not None}
    for folder in "out", "private":
        if given.get(folder) == "":  # as from a shell's unset variable: not the working folder
            del given[folder]
    origin = "Options"
    if path:
        origin = f"{path} or the options" if given else str(path)
    chosen = given.pop("pollutant", None)
    for_files = _take(given, FileOptions.model_fields)
    rulings = _take(given, RULINGS)
    if "timezone" in for_files:
        given["timezone"] = for_files["timezone"]
    for role, own_keys in zip(ROLES, (SENSORS_ONLY, STATIONS_ONLY), strict=True):
        prefix = role.removesuffix("s") + "_"
        options = for_files | _take(given, FileOptions.model_fields, prefix)
        # Checked apart, so that a fault in a keyword is not blamed on a source.
        FileOptions.checked(options, "Options")
        sources = values.get(role, [])
        if paths := given.pop(role, None):
            sources = [_inherit([s for s in sources if isinstance(s, dict)]) | {"files": paths}]
        elif options.get("timezone") == for_files.get("timezone"):
            options.pop("timezone", None)  # a source's own zone is a fact about its files
        own = rulings | _take(given, own_keys) | _take(given, RULINGS, prefix)
        values[role] = [
            each | own | (options if "files" in each else {}) if isinstance(each, dict) else each
            for each in sources
        ]
    if isinstance(given.get("method"), str) and isinstance(values.get("method"), dict):
        given["method"] = values["method"] | {"name": given["method"]}
    if isinstance(given.get("covariates"), dict) and isinstance(values.get("covariates"), dict):
        given["covariates"] = values["covariates"] | given["covariates"]
    return Regions.checked(values | given, chosen, origin)


def _take(keywords: dict[str, Any], keys: Iterable[str], prefix: str = "") -> dict[str, Any]:
    """Remove those of some keys that are among the keywords, after `prefix`, and return them."""
    return {key: keywords.pop(prefix + key) for key in keys if prefix + key in keywords}


def _inherit(replaced: list[dict[str, Any]]) -> dict[str, Any]:
    """The settings that files named by a keyword take over from the sources that they replace."""
    if len(replaced) == 1 and "files" in replaced[0]:
        return replaced[0]
    # The files may hold any of those sensors, so no restriction on publishing them is lifted.
    strict = {term: not getattr(Terms, term) for term in TERMS}
    return {key: rule for key, rule in strict.items() if any(s.get(key) is rule for s in replaced)}


def pollutants_in(given: Any) -> list[Any] | None:
    """The names in a list, or in text with commas; None for anything else."""
    if isinstance(given, str) and "," in given:
        return re.findall(r"[^,\s]+", given)
    return list(given) if isinstance(given, list | tuple) else None


def _names(given: Any, origin: str) -> list[str]:
    names = pollutants_in(given)
    if names is None:
        names = [given]
    if not names or not all(isinstance(name, str) and name in POLLUTANTS for name in names):
        raise InputError(
            f"{origin}: pollutant: give one or more of {', '.join(POLLUTANTS)}, not {given!r}"
        )
    return list(dict.fromkeys(names))


def _values_for(name: str, names: list[str], values: dict[str, Any]) -> dict[str, Any]:
    """One pollutant's share of a site's settings: its own first steps and alerts."""

    def own(source: Any) -> Any:
        step = source.get("first_step") if isinstance(source, dict) else None
        corrects = CORRECTS.get(str(step), names)
        if name in corrects or not set(corrects) & set(names):
            return source
        return {key: value for key, value in source.items() if key not in ("first_step", "kappa")}

    # An alert that names no pollutant is for the file's first.
    stated = pollutants_in(values.get("pollutant")) or [values.get("pollutant", names[0])]

    def is_for_another(alert: Any) -> bool:
        watched = alert.get("pollutant", stated[0]) if isinstance(alert, dict) else name
        return watched != name and watched in (*names, *stated)

    if isinstance(values.get("alerts"), list):
        values = values | {"alerts": [a for a in values["alerts"] if not is_for_another(a)]}
    return values | {"pollutant": name, "sensors": [own(each) for each in values["sensors"]]}


def _check_shared(region: Region, origin: str) -> None:
    """Refuse what is about one pollutant, and would be taken for all."""
    if isinstance(region.map.scale, OwnScale):
        raise InputError(
            f"{origin}: map.scale: bands of your own suit one pollutant. Name an official scale, "
            "or give each pollutant a site of its own"
        )
    for role in ROLES:
        for number, source in enumerate(getattr(region, role)):
            for key in "model", "parameter":
                if getattr(source, key, None) and len(source.pollutant) != 1:
                    raise InputError(
                        f"{origin}: {role}.{number}.{key}: this is about one pollutant. Say which "
                        f'in the source\'s table, as pollutant = "{region.pollutant}"'
                    )
