"""Keeps secrets out of everything that Forebay shows or stores."""

_known: set[str] = set()


def conceal(secret: str) -> str:
    """Remembers a secret for `scrub`, and returns it."""
    _known.add(secret)
    return secret


def scrub(text: str) -> str:
    """The text without any known secret."""
    for secret in sorted(filter(None, _known), key=len, reverse=True):
        text = text.replace(secret, "***")
    return text
