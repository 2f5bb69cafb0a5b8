"""A server's URL, and the secrets in it that no message may show."""

import re
from urllib.parse import quote, unquote

from pcquery.data.backends.base import first_line
from pcquery.errors import DatabaseError


def guarded(url: str) -> tuple[str, list[str]]:
    """The URL with its password escaped, so that no driver takes a part of that for a host."""
    secrets = re.findall(r"(?:password|token)=([^&;]+)", url)
    found = re.match(
        r"(\w+://[^:/?]*:)(.*)(@[^@]*)$", url.partition("?")[0] if re.search(r"\?\w+=", url) else url
    )
    if found:
        secrets.append(found[2])
        url = found[1] + quote(unquote(found[2]), safe="") + url[found.end(2) :]
    spellings = {
        spelling
        for secret in secrets
        for spelling in (secret, unquote(secret), quote(unquote(secret), safe=""))
    }
    return url, sorted(filter(None, spellings), key=len, reverse=True)


def unreachable(engine: str, error: Exception, secrets: list[str]) -> DatabaseError:
    reason = first_line(error, secrets).rstrip(".")
    return DatabaseError(f"Cannot connect to {engine} ({reason}); check the URL, and that the server is up.")
