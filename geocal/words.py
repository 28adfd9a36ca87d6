"""Phrases that messages, summaries and reports share."""


def counted(count: int, noun: str) -> str:
    """A count with its noun.

    >>> counted(1, "hour"), counted(4300, "hour")
    ('1 hour', '4,300 hours')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
