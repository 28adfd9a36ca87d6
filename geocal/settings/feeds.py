"""How to reach an outside service."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from geocal.settings.base import WITHOUT_LAST_SLASH, Settings, TimeZone, matching

_PURPLEAIR = ("purpleair", "purpleair_cf1")
# Settings that only some feeds have.
ONLY_FOR = {
    "poll_budget": _PURPLEAIR,
    "history_budget": _PURPLEAIR,
    "stamp_timezone": ("eea",),
    "cpcb_in_micrograms": ("openaq_stations",),
}


_CONTACT = matching(
    r"(?=[!-~]{1,200}\Z)([^()\\@]+@|https?://)[^()\\]+",
    "give one e-mail or web address in ASCII, such as air@example.org",
)
# Neither message repeats the value: the usual mistake is to paste a key into it.
_ADDRESS = matching(
    r"https?://([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[^\s?#]*)?",
    "give an address such as https://example.org/api, with no query or password; "
    "a key belongs in the environment",
)
_VARIABLE = matching(
    r"[A-Z_][A-Z0-9_]*",
    "give the name of an environment variable, in capitals, such as MY_API_KEY; not the key itself",
)


class FeedSettings(Settings):
    """Which feed to read, and how to reach it.

    Attributes
    ----------
    feed : str
        The feed's name, from docs/reference/services.md.
    url : str or None
        Replaces every address of the service, for a mirror or a service that has moved.
    key_env : str or None
        The environment variable that holds the key, in place of the feed's usual one.
    contact : str or None
        An e-mail or web address at which the service can reach you. It is sent in `User-Agent`.
    delay_hours : float or None
        How long after its end an hour arrives, in place of the feed's usual delay.
    timeout_s : float or None
        How long one request may take, from connecting to the last byte. By default 60, or 300 for
        the EEA. [s]
    attempts : int
        How often a request is tried before the fetch fails.
    max_reply_mb : float
        The largest reply accepted, both as sent and unpacked. [MB]
    poll_budget, history_budget : int
        The most that polls, and history, may cost at PurpleAir in any 24 hours. [points]
    stamp_timezone : str or None
        The clock of the EEA's times, in place of UTC+1 and Italy's civil time. "Etc/GMT-2"
        is UTC+2.
    cpcb_in_micrograms : bool
        Whether the gases of India's CPCB are in µg/m³ even where OpenAQ labels them ppb.
    """

    feed: str
    url: Annotated[str, _ADDRESS, WITHOUT_LAST_SLASH] | None = None
    key_env: Annotated[str, _VARIABLE] | None = None
    contact: Annotated[str, _CONTACT] | None = None
    delay_hours: float | None = Field(default=None, ge=0, le=70)
    timeout_s: float | None = Field(default=None, gt=0, le=3600)
    attempts: int = Field(default=3, ge=1, le=10)
    max_reply_mb: float = Field(default=64, gt=0, le=2000)
    poll_budget: int = Field(default=100_000, ge=0)
    history_budget: int = Field(default=100_000, ge=0)
    stamp_timezone: TimeZone | None = None
    cpcb_in_micrograms: bool = True

    @model_validator(mode="after")
    def _fit_for_the_feed(self) -> Self:
        for key, feeds in ONLY_FOR.items():
            if (
                self.feed not in feeds
                and getattr(self, key) != type(self).model_fields[key].default
            ):
                raise ValueError(f"{key} is a setting of {' and '.join(feeds)} only; leave it out")
        return self
