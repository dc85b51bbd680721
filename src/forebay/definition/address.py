"""A path or URL, taken apart without reading `?` or `#` as anything but text."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from forebay.definition.secrets import conceal

_KINDS = {
    "sftp": "sftp",
    "s3": "s3",
    "s3a": "s3",
    "az": "azure",
    "abfs": "azure",
    "abfss": "azure",
    "gs": "gcs",
}
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://(.*)", re.DOTALL)
_SERVER = (
    r"(?s)(?:(?P<user>[^:/]+)(?::(?P<password>%s))?@)?"
    r"(?P<host>\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::(?P<port>[0-9]{1,5}))?(?P<path>/.*)?"
)
_BUCKET = re.compile(r"(?P<host>[\w.-]+(?:@[\w.-]+)?)(?:/+(?P<path>.*))?", re.DOTALL)


@dataclass(frozen=True)
class Address:
    kind: str
    """One of local, sftp, s3, azure and gcs."""
    path: str
    scheme: str = ""
    host: str = ""
    """The server, the bucket, or Azure's `container@account.dfs.core.windows.net`."""
    port: int | None = None
    user: str | None = None
    password: str | None = field(default=None, repr=False)

    @classmethod
    def parse(cls, text: str) -> Address:
        """Raises ValueError, whose message repeats nothing that could be a password."""
        url = _URL.fullmatch(text)
        if url is None:
            return cls("local", text.replace(os.sep, "/"))
        scheme, rest = url[1].lower(), url[2]
        if scheme == "file":
            return cls("local", unquote(rest))
        if scheme not in _KINDS:
            raise ValueError(
                f"expected a path, or a URL that starts with sftp://, s3://, az://, abfss:// or "
                f"gs://, but found {scheme}://. For a database, write "
                "{database: URL, table: NAME}"
            )
        if scheme == "sftp":
            return cls._on_server(rest)
        found = _BUCKET.fullmatch(rest)
        if found is None:
            raise ValueError(
                f"expected {scheme}://BUCKET/PATH, with the bucket's or container's name spelled "
                "out. Credentials go in the environment or under `connections`"
            )
        return cls(_KINDS[scheme], found["path"] or "", scheme, found["host"])

    @classmethod
    def _on_server(cls, rest: str) -> Address:
        # A path may hold `@` and a password `/`; the second is likely only if the first fails.
        found = re.fullmatch(_SERVER % "[^/]*", rest) or re.fullmatch(_SERVER % ".*?", rest)
        if found is None or int(found["port"] or 0) > 65535:
            raise ValueError(
                "expected sftp://USER@HOST:PORT/PATH, where USER and PORT may be left out"
            )
        password = found["password"] and conceal(unquote(conceal(found["password"])))
        user = found["user"] and unquote(found["user"])
        port = int(found["port"]) if found["port"] else None
        return cls("sftp", found["path"] or "/~/", "sftp", found["host"], port, user, password)

    def local(self, folder: Path) -> Path:
        """Where a local address lies, when relative paths start at `folder`."""
        return folder.absolute() / os.path.expanduser(self.path)

    def spell(self, path: str) -> str:
        """Another path at the same place, as messages show it: without the password."""
        if self.kind == "local":
            return path
        user = f"{self.user}@" if self.user else ""
        port = f":{self.port}" if self.port else ""
        return f"{self.scheme}://{user}{self.host}{port}/{path.removeprefix('/')}"

    def __str__(self) -> str:
        return self.spell(self.path)
