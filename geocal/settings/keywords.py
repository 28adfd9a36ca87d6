"""A region file and keywords, which are also the flags, become a `Region` for each pollutant."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from geocal.errors import InputError
from geocal.pollutants import PM25, POLLUTANTS
from geocal.provenance import ROLES, TERMS, Terms
from geocal.settings.base import listed, split
from geocal.settings.files import FileOptions
from geocal.settings.region import CORRECTS, Region, region_values
from geocal.settings.sources import ROLE_KEYS, RULINGS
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
    origin = "Options"
    if path:
        origin = f"{path} or the options" if given else str(path)
    chosen = given.pop("pollutant", values.get("pollutant", PM25.name))
    stated = values.get("pollutant", chosen)
    asked = _names(chosen, origin)
    in_file = _names(stated, origin) if _is_list(stated) else [stated]
    # A file's list stays the site's, whichever of its pollutants a keyword chooses.
    names = list(dict.fromkeys(in_file + asked)) if _is_list(stated) else asked
    values = _overridden(values, given)
    regions = {}
    for name in names:
        region = Region.checked(_values_for(name, names, in_file, values), origin)
        if len(names) > 1:
            _check_shared(region, origin)
        regions[name] = region.with_own_sources()
    return Regions(regions, tuple(asked), _is_list(stated) or _is_list(chosen))


def _overridden(values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A file's `values`, with each keyword in its place. It changes both arguments."""
    for folder in "out", "private":
        if given.get(folder) == "":  # as from a shell's unset variable: not the working folder
            del given[folder]
    for_files = _take(given, FileOptions.model_fields)
    rulings = _take(given, RULINGS)
    if "timezone" in for_files:
        given["timezone"] = for_files["timezone"]
    for role, own_keys in ROLE_KEYS.items():
        prefix = role.removesuffix("s") + "_"
        options = for_files | _take(given, FileOptions.model_fields, prefix)
        # Checked apart, so that a fault in a keyword is not blamed on a source.
        FileOptions.checked(options)
        # What is no table is refused later, as an empty one is.
        sources = [each if isinstance(each, dict) else {} for each in values.get(role, [])]
        if paths := given.pop(role, None):
            sources = [_inherit(sources) | {"files": paths}]
        elif options.get("timezone") == for_files.get("timezone"):
            options.pop("timezone", None)  # a source's own zone is a fact about its files
        own = rulings | _take(given, own_keys) | _take(given, RULINGS, prefix)
        values[role] = [each | own | (options if "files" in each else {}) for each in sources]
    if isinstance(given.get("method"), str) and isinstance(values.get("method"), dict):
        given["method"] = values["method"] | {"name": given["method"]}
    if isinstance(given.get("covariates"), dict) and isinstance(values.get("covariates"), dict):
        given["covariates"] = values["covariates"] | given["covariates"]
    return values | given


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


def _is_list(pollutants: Any) -> bool:
    return isinstance(pollutants, list | tuple) or "," in str(pollutants)


def pollutants_in(given: Any) -> Any:
    """One name, a list of them or text with commas, as a list."""
    return listed(split(given)) if _is_list(given) else [given]


def _names(given: Any, origin: str) -> list[str]:
    names = pollutants_in(given)
    if not names or not all(isinstance(name, str) and name in POLLUTANTS for name in names):
        raise InputError(
            f"{origin}: pollutant: give one or more of {', '.join(POLLUTANTS)}, not {given!r}"
        )
    return list(dict.fromkeys(names))


def _values_for(
    name: str, names: list[str], in_file: list[str], values: dict[str, Any]
) -> dict[str, Any]:
    """One pollutant's share of a site's settings: its own first steps and alerts."""

    def own(source: dict[str, Any]) -> dict[str, Any]:
        corrects = CORRECTS.get(str(source.get("first_step")), names)
        if name in corrects or set(corrects).isdisjoint(names):
            return source
        return {key: source[key] for key in source if key not in ("first_step", "kappa")}

    def is_own(alert: Any) -> bool:
        # An alert that names no pollutant is for the file's first.
        watched = alert.get("pollutant", in_file[0]) if isinstance(alert, dict) else name
        # A faulty one is kept, so that it is refused.
        return watched == name or watched not in names + in_file

    if isinstance(values.get("alerts"), list):
        values = values | {"alerts": list(filter(is_own, values["alerts"]))}
    return values | {"pollutant": name, "sensors": list(map(own, values["sensors"]))}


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
