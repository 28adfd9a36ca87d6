"""The restrictions that hold in an output folder. Each lasts until it is lifted explicitly."""

import hmac
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from geocal.provenance import Provenance, Terms
from geocal.publish.folder import OutputFolder
from geocal.publish.stored import newest_summary
from geocal.storage import read_record, write_record

PSEUDONYM = re.compile(r"anon-[0-9a-f]{12}")
# In the private folder of a site of several pollutants.
SHARED = "privacy.json"


@dataclass(frozen=True)
class Policy:
    """What earlier runs were told to keep from the public.

    Attributes
    ----------
    restrictions : mapping
        The `Terms.restrictions` of each source that has any, by its name.
    hidden : mapping
        For each source, when each device last said that it was hidden.
    key : str
        The secret behind pseudonyms. Without one, a name could be found by trying addresses.
    """

    restrictions: Mapping[str, dict[str, bool]] = field(default_factory=dict)
    hidden: Mapping[str, dict[str, str]] = field(default_factory=dict)
    key: str = field(default_factory=secrets.token_hex, repr=False)

    @classmethod
    def of(cls, folder: OutputFolder) -> Self:
        """The policy that holds in a folder."""
        return cls.kept_in(folder).within_site(folder)

    @classmethod
    def kept_in(cls, folder: OutputFolder) -> Self:
        """That of a folder's last run. With no record, the newest hour's terms stand in."""
        if stored := folder.recall().get("privacy"):
            return cls(**stored)
        newest = newest_summary(folder)
        return cls().updated(
            map(Provenance.from_entry, newest.get("sources", []) if newest else [])
        )

    def within_site(self, folder: OutputFolder) -> Self:
        """A site's pollutants show the same sensors, so they have one set of restrictions.

        A folder that was moved into the site adds its own.
        """
        if folder.site is None:
            return self
        shared = read_record(folder.site.private / SHARED)
        joining = (p for p in folder.site.parts() if p.pollutant not in shared.get("folders", ()))
        merged: dict[str, Any] = {"restrictions": {}, "hidden": {}}
        for record in shared, *(vars(self.kept_in(part)) for part in joining):
            for kind, by_source in merged.items():
                for name, entries in record.get(kind, {}).items():
                    by_source[name] = by_source.get(name, {}) | entries
        return replace(self, **merged)

    def share(self, folder: OutputFolder) -> None:
        """Make this the policy of the folder's site, if it is in one."""
        if folder.site:
            path, names = folder.site.private / SHARED, [p.pollutant for p in folder.site.parts()]
            record = {"restrictions": self.restrictions, "hidden": self.hidden, "folders": names}
            if (known := read_record(path)) != known | record:
                write_record(path, record)

    def updated(self, sources: Iterable[Provenance]) -> Self:
        """The policy after a run with these sources."""
        restrictions, hidden = dict(self.restrictions), dict(self.hidden)
        for source in (source for source in sources if source.role == "sensors"):
            restrictions[source.name] = self._terms(source, {}).restrictions
            devices = hidden[source.name] = dict(hidden.get(source.name, {}))
            for device, (time, hides) in source.devices.items():
                if hides:
                    devices[device] = max(time, devices.get(device, ""))
                elif hides is False and time >= devices.get(device, time):
                    devices.pop(device, None)
        return replace(
            self,
            restrictions={name: rules for name, rules in restrictions.items() if rules},
            hidden={name: devices for name, devices in hidden.items() if devices},
        )

    def restrict(
        self, sources: Sequence[Provenance], current: Iterable[str] = ()
    ) -> tuple[Provenance, ...]:
        """The sources under the terms that hold for them here.

        Files can hold the sensors of a source that has gone, so they inherit its restrictions.
        Sources that are named in `current` are known to be distinct, and do not.
        """
        names = {source.name for source in sources}
        absent = {
            term: rule
            for name, rules in self.restrictions.items()
            if name not in names
            for term, rule in rules.items()
        }

        def restricted(source: Provenance) -> Provenance:
            inherits = source.from_files and source.name not in current
            return replace(source, terms=self._terms(source, absent if inherits else {}))

        return tuple(restricted(s) if s.role == "sensors" else s for s in sources)

    def hidden_in(self, source: str, sources: Sequence[Provenance]) -> set[str]:
        """The ids to withhold from one of an hour's sources, as given and as pseudonyms."""
        others = {each.name for each in sources} - {source}
        ids = {device for name, ids in self.hidden.items() if name not in others for device in ids}
        return ids | set(map(self.pseudonym, ids))

    def is_stricter_than(self, other: Self) -> bool:
        pairs = (self.restrictions, other.restrictions), (self.hidden, other.hidden)
        return any(set(new[name]) - set(old.get(name, ())) for new, old in pairs for name in new)

    def pseudonym(self, name: str) -> str:
        if PSEUDONYM.fullmatch(name):
            return name
        return f"anon-{hmac.digest(self.key.encode(), name.encode(), 'sha256').hex()[:12]}"

    def _terms(self, source: Provenance, inherited: dict[str, bool]) -> Terms:
        remembered = self.restrictions.get(source.name, {})
        return Terms(**inherited | remembered | source.terms.restrictions | dict(source.stated))
