"""What the HTTP client must know of a service, and how asking one can fail."""

from dataclasses import KW_ONLY, dataclass

from geocal.errors import GeocalError


class FeedError(GeocalError):
    """A service gave no usable answer. The message is safe to log and to publish."""


class Unavailable(FeedError):
    """The service is out of reach, refuses the key or wants a pause: no other request can work."""


class OverBudget(Unavailable):
    """A request was not made, because it would cost more than the operator allows."""


@dataclass(frozen=True, eq=False)
class Endpoint:
    """Where a service answers, and on what conditions.

    Attributes
    ----------
    title : str
        What people call it.
    url : str
        The address that paths are added to.
    key_env, key_header, key_parameter : str
        The key's usual environment variable, and the header or query parameter it travels in.
    rate_limits : tuple of (int, float)
        At most this many requests in this many seconds.
    timeout_s : float
        How long one request may take, unless the operator says otherwise. [s]
    lax_certificate_host : str
        A host whose certificates are verified without the strict checks of their form. Only for a
        service with a key, which no redirect can lead to another host.
    points_per_dollar : int
        What a paid service's points cost. 0 for a free one.
    """

    title: str
    url: str
    _: KW_ONLY
    key_env: str = ""
    key_header: str = ""
    key_parameter: str = ""
    rate_limits: tuple[tuple[int, float], ...] = ()
    timeout_s: float = 60
    lax_certificate_host: str = ""
    points_per_dollar: int = 0
