"""How to reach an outside service."""

import re

from pydantic import Field, field_validator

from geocal.settings.base import Settings


class FeedSettings(Settings):
    """A source that is a feed. `geocal.feeds.feed_named` checks the name.

    Attributes
    ----------
    feed : str
        The feed's name, such as "purpleair".
    url : str or None
        Replaces every address of the service, for a mirror or a service that has moved.
    key_env : str or None
        The environment variable that holds the key, in place of the feed's usual one.
    timeout_s : float
        How long one request may take, from connecting to the last byte. [s]
    attempts : int
        How often a request is tried before the fetch fails.
    max_reply_mb : float
        The largest reply accepted, both as sent and unpacked. [MB]
    """

    feed: str
    url: str | None = None
    key_env: str | None = None
    timeout_s: float = Field(default=60, gt=0, le=3600)
    attempts: int = Field(default=3, ge=1, le=10)
    max_reply_mb: float = Field(default=64, gt=0, le=2000)

    # Neither message repeats the value: the usual mistake is to paste a key into it.
    @field_validator("url")
    @classmethod
    def _plain_address(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not re.fullmatch(r"https?://([\w.-]+|\[[\w:]+\])(:\d{1,5})?(/[^\s?#]*)?", url):
            raise ValueError(
                "give an address such as https://example.org/api, with no query or password; "
                "a key belongs in the environment"
            )
        return url.rstrip("/")

    @field_validator("key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        if name is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", name):
            raise ValueError(
                "give the name of an environment variable, in capitals, such as MY_API_KEY; "
                "not the key itself"
            )
        return name
