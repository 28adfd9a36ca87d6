"""Settings that list several pollutants become one `Region` for each."""

import re
from dataclasses import dataclass
from typing import Any, Self

from geocal.errors import InputError
from geocal.pollutants import POLLUTANTS
from geocal.provenance import ROLES
from geocal.settings.region import CORRECTS, Region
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
        stated, asked = _as_list(values.get("pollutant"), origin), _as_list(chosen, origin)
        if stated is None and asked is None:
            region = Region.checked(
                values | ({} if chosen is None else {"pollutant": chosen}), origin
            )
            return cls({region.pollutant: region.with_own_sources()}, (region.pollutant,), False)
        asked = asked or (_as_list([chosen], origin) if chosen else stated) or []
        names = list(dict.fromkeys([*(stated or []), *asked]))
        listed = {name: Region.checked(_values_for(name, names, values), origin) for name in names}
        if len(names) > 1:
            _check_shared(listed[names[0]], origin)
        return cls({n: region.with_own_sources() for n, region in listed.items()}, (*asked,), True)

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


def pollutants_in(given: Any) -> list[Any] | None:
    """The names in a list, or in text with commas; None for anything else."""
    if isinstance(given, str) and "," in given:
        return re.findall(r"[^,\s]+", given)
    return list(given) if isinstance(given, list | tuple) else None


def _as_list(given: Any, origin: str) -> list[str] | None:
    if (names := pollutants_in(given)) is None:
        return None
    if not names or not all(isinstance(name, str) and name in POLLUTANTS for name in names):
        raise InputError(
            f"{origin}: pollutant: give one or more of {', '.join(POLLUTANTS)}, not {given!r}"
        )
    return list(dict.fromkeys(names))


def _values_for(name: str, names: list[str], values: dict[str, Any]) -> dict[str, Any]:
    """A first step is for those of a site's pollutants that it corrects."""

    def own(source: Any) -> Any:
        step = source.get("first_step") if isinstance(source, dict) else None
        corrects = CORRECTS.get(str(step), names)
        if name in corrects or not set(corrects) & set(names):
            return source
        return {key: value for key, value in source.items() if key not in ("first_step", "kappa")}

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
