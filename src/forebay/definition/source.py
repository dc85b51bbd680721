"""Where a feed's files come from, and how long to wait for them."""

import re
import shlex
from datetime import timedelta
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from forebay.definition.address import Address
from forebay.definition.database import DatabaseSource
from forebay.definition.model import Model
from forebay.definition.pattern import Pattern
from forebay.definition.secrets import conceal

_NUMBER = r"[0-9]{1,15}(?:\.[0-9]{1,9})?"
_SPAN = rf"({_NUMBER}) *(ms|s|m|h|d) *"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_CLOCK = r"(?:([0-9]{1,5})\.)?([0-9]{1,2}):([0-5][0-9]):([0-5][0-9](?:\.[0-9]{1,7})?)"
_LONGEST = timedelta(days=366)
_BYTES = {"": 1, "k": 1000, "m": 1000**2, "g": 1000**3, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def _duration(value: object) -> timedelta:
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip()
    if re.fullmatch(_NUMBER, text):
        seconds = float(text)
    elif re.fullmatch(f"(?:{_SPAN})+", text):
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_SPAN, text))
    elif clock := re.fullmatch(_CLOCK, text):
        parts = zip(clock.groups("0"), "dhms", strict=True)
        seconds = sum(float(count) * _SECONDS[unit] for count, unit in parts)
    else:
        raise ValueError(f"expected a duration such as 90s, 12h or 0.12:00:00, but found '{text}'")
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"expected at most {_LONGEST.days} days, but found '{text}'")
    return timedelta(seconds=seconds)


def _size(value: object) -> int:
    found = re.fullmatch(rf"({_NUMBER}) *([kmg]i?|)b?", str(value).strip().lower())
    if found is None:
        raise ValueError(f"expected a size such as 500, 10KB or 2MiB, but found '{value}'")
    return round(float(found[1]) * _BYTES[found[2]])


def _location(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError("expected a path or a URL, but found none")
    Pattern(Address.parse(text).path or "/")
    return text


Duration = Annotated[timedelta, BeforeValidator(_duration)]
Location = Annotated[str, AfterValidator(_location)]
Secret = Annotated[str, AfterValidator(conceal)]


class FileSource(Model):
    """Files in a folder, on an SFTP server or in an object store."""

    path: Location
    """A path or URL. A source's may hold `*`, `**`, `{date}` and `{date:FORMAT}`."""
    connection: str | None = None
    """The entry of `connections` that has its credentials."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    def __repr__(self) -> str:
        return f"FileSource({str(Address.parse(self.path))!r}, connection={self.connection!r})"

    __str__ = __repr__


class Connection(Model):
    """Credentials for one account or server."""

    user: str | None = None
    """SFTP: the user, if the URL names none."""
    password: Secret | None = Field(default=None, repr=False)
    """SFTP: the user's password."""
    private_key: str | None = Field(default=None, repr=False)
    """SFTP: a private key's file, or the key itself."""
    passphrase: Secret | None = Field(default=None, repr=False)
    """SFTP: what unlocks `private_key`."""
    known_hosts: str | None = None
    """SFTP: the file of trusted host keys, in place of `~/.ssh/known_hosts`."""
    host_key: str | None = None
    """SFTP: the server's public key, as in `ssh-ed25519 AAAA…`, in place of `known_hosts`."""
    endpoint: str | None = None
    """Object stores: the service's URL, if it is not the cloud's own."""
    anonymous: bool = False
    """Object stores: send no credentials, for public data."""
    region: str | None = None
    """S3: the bucket's region."""
    access_key_id: str | None = Field(default=None, repr=False)
    """S3: the access key's id."""
    secret_access_key: Secret | None = Field(default=None, repr=False)
    """S3: the access key's secret."""
    session_token: Secret | None = Field(default=None, repr=False)
    """S3: the token of temporary credentials."""
    profile: str | None = None
    """S3: a profile of the AWS command line."""
    account_name: str | None = None
    """Azure: the storage account, if the URL names none."""
    account_key: Secret | None = Field(default=None, repr=False)
    """Azure: the storage account's key."""
    connection_string: Secret | None = Field(default=None, repr=False)
    """Azure: the account and its key in one, as the portal shows them."""
    sas_token: Secret | None = Field(default=None, repr=False)
    """Azure: a shared access signature."""
    tenant_id: str | None = None
    """Azure: a service principal's tenant."""
    client_id: str | None = None
    """Azure: a service principal or a managed identity."""
    client_secret: Secret | None = Field(default=None, repr=False)
    """Azure: the service principal's secret."""
    service_account: str | None = Field(default=None, repr=False)
    """GCS: a service account's key file, or the JSON in it."""
    options: dict[str, str] = Field(default={}, repr=False)
    """Object stores: any other setting, by its name in the `object_store` library."""

    @field_validator("private_key", "service_account")
    @classmethod
    def _conceal_inline_key(cls, value: str | None) -> str | None:
        return conceal(value) if value and value.lstrip().startswith(("-----", "{")) else value

    @field_validator("endpoint")
    @classmethod
    def _is_url(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"https?://[^\s/@]+(/\S*)?", value):
            raise ValueError("expected a URL that starts with https:// or http://")
        return value

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        for key, needed in (
            ("access_key_id", "secret_access_key"),
            ("secret_access_key", "access_key_id"),
            ("session_token", "access_key_id"),
            ("client_secret", "client_id"),
            ("client_secret", "tenant_id"),
        ):
            if getattr(self, key) and not getattr(self, needed):
                raise ValueError(f"`{key}` needs `{needed}` beside it")
        for key, other in (("host_key", "known_hosts"), ("profile", "access_key_id")):
            if getattr(self, key) and getattr(self, other):
                raise ValueError(f"give either `{key}` or `{other}`, not both")
        return self


class Wait(Model):
    """What must be there before a run starts."""

    timeout: Duration = timedelta(hours=12)
    """How long to wait in all."""
    sleep: Duration = timedelta(seconds=10)
    """The pause between two looks at the source."""
    min_size: Annotated[int, BeforeValidator(_size)] = 0
    """The bytes that a file must have at least."""
    child_items: bool | Literal["ignore"] = True
    """`true`: wait for a file. `false`: until the folder is empty. `ignore`: until it exists."""
    min_files: int = Field(default=1, ge=1)
    """How many files must be ready."""
    marker: Location | None = None
    """A file that the sender writes last, such as `_SUCCESS` or `{date}.done`."""
    stable_for: Duration = timedelta(0)
    """How long a file must have stayed unchanged."""

    @field_validator("child_items", mode="before")
    @classmethod
    def _is_choice(cls, value: object) -> object:
        choices = {"true": True, "false": False, "ignore": "ignore"}
        if str(value).lower() not in choices:
            raise ValueError(f"expected true, false or ignore, but found '{value}'")
        return choices[str(value).lower()]

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.child_items is not True and self.min_files > 1:
            raise ValueError("`min_files` waits for files, so it needs `child_items: true`")
        return self


class Lookup(Model):
    """A list of fallback sources that is read when it is needed."""

    lookup: str | DatabaseSource
    """A CSV, JSON or YAML file, or `{database: URL, query: SQL}`, with a source in each row."""

    @field_validator("lookup", mode="before")
    @classmethod
    def _is_file_or_query(cls, value: object) -> object:
        if isinstance(value, dict):
            if not value.get("query"):
                raise ValueError("expected a file's path, or {database: URL, query: SQL}")
            return DatabaseSource.model_validate(value)
        return value


class Hook(Model):
    """Who hears of a run that does not end with exit code 0."""

    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    """A program and its arguments, run without a shell. It reads the run's JSON on stdin."""
    webhook: Secret | None = Field(default=None, repr=False)
    """A URL that the run's JSON is posted to."""
    headers: dict[str, Secret] = Field(default={}, repr=False)
    """HTTP headers for the webhook."""
    timeout: Duration = timedelta(seconds=60)
    """How long the command or the webhook may take."""

    @field_validator("command", mode="before")
    @classmethod
    def _from_text(cls, value: object) -> object:
        return shlex.split(value) if isinstance(value, str) else value

    @field_validator("webhook")
    @classmethod
    def _is_url(cls, value: str | None) -> str | None:
        if value is not None and not re.fullmatch(r"https?://[^\s/@]+([/?]\S*)?", value):
            raise ValueError("expected an https:// or http:// URL. Credentials go in `headers`")
        try:
            _ = value and urlsplit(value).port
        except ValueError:
            raise ValueError("the URL's host or port cannot be read") from None
        return value

    @model_validator(mode="after")
    def _has_target(self) -> Self:
        if self.command is None and self.webhook is None:
            raise ValueError("expected `command` or `webhook`")
        return self
