"""An object store's settings, from a named connection or by its cloud's usual means.

They are spelled as the `object_store` library does, which both obstore and deltalake are built on.
"""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from forebay.definition.address import Address
from forebay.definition.secrets import conceal
from forebay.definition.source import Connection
from forebay.errors import DefinitionError

PROFILE = "aws_profile"
"""Not the library's own: `aws.py` turns it into keys. Empty for the default profile."""

_AWS_KEYS = {
    "aws_access_key_id": ("AWS_ACCESS_KEY_ID",),
    "aws_secret_access_key": ("AWS_SECRET_ACCESS_KEY",),
    "aws_session_token": ("AWS_SESSION_TOKEN",),
}
_AWS_PLACE = {
    "aws_region": ("AWS_REGION", "AWS_DEFAULT_REGION"),
    "aws_endpoint": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
}
_AWS_OTHER_MEANS = (
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_",
    "AWS_SKIP_SIGNATURE",
)
_AZURE_KEYS = {
    "azure_storage_account_key": (
        *("AZURE_STORAGE_ACCOUNT_KEY", "AZURE_STORAGE_ACCESS_KEY", "AZURE_STORAGE_KEY"),
    ),
    "azure_storage_sas_key": ("AZURE_STORAGE_SAS_KEY", "AZURE_STORAGE_SAS_TOKEN"),
    "azure_storage_token": ("AZURE_STORAGE_TOKEN",),
    "azure_storage_client_id": ("AZURE_STORAGE_CLIENT_ID", "AZURE_CLIENT_ID"),
    "azure_storage_client_secret": ("AZURE_STORAGE_CLIENT_SECRET", "AZURE_CLIENT_SECRET"),
    "azure_storage_tenant_id": ("AZURE_STORAGE_TENANT_ID", "AZURE_TENANT_ID"),
}
_AZURE_PLACE = {
    "azure_storage_account_name": ("AZURE_STORAGE_ACCOUNT_NAME", "AZURE_STORAGE_ACCOUNT"),
    "azure_storage_endpoint": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
    "azure_storage_use_emulator": ("AZURE_STORAGE_USE_EMULATOR",),
}
_AZURE_CREDENTIAL_TYPES = {
    "azure_storage_account_key": "access_key",
    "azure_storage_sas_key": "sas_token",
    "azure_storage_client_secret": "client_secret",
}
_GCS_KEYS = {
    "google_service_account_key": ("GOOGLE_SERVICE_ACCOUNT_KEY",),
    "google_bearer_token": ("GOOGLE_BEARER_TOKEN",),
}
_SECRET_ENDINGS = ("key", "secret", "token", "base64")


def settings_for(address: Address, connection: Connection | None, folder: Path) -> dict[str, str]:
    """A connection's credentials are never mixed with the environment's."""
    given = connection or Connection()
    if address.kind == "s3":
        settings = _s3(given)
    elif address.kind == "azure":
        settings = _azure(address, given)
    else:
        settings = _gcs(given, folder)
    if given.anonymous:
        settings["skip_signature"] = "true"
    if any(value.startswith("http://") for value in settings.values()):
        settings["allow_http"] = "true"
    settings |= {key.lower(): value for key, value in given.options.items()}
    # A line end from a file of variables would make the library panic.
    return conceal_settings({key: value.strip() for key, value in settings.items()})


def account_of(address: Address, connection: Connection | None, folder: Path) -> str:
    """What tells two buckets of one name apart."""
    key = {"s3": "aws_endpoint", "azure": "azure_storage_account_name"}.get(address.kind)
    return settings_for(address, connection, folder).get(key, "").rstrip("/") if key else ""


def conceal_settings(settings: dict[str, str]) -> dict[str, str]:
    for key, value in settings.items():
        if key.endswith(_SECRET_ENDINGS):
            conceal(value)
    return settings


def _s3(given: Connection) -> dict[str, str]:
    place = _environment(_AWS_PLACE) | _set(aws_region=given.region, aws_endpoint=given.endpoint)
    if given.endpoint and "AWS_ENDPOINT_URL_S3" in os.environ:  # which would outrank it
        place["aws_endpoint_url_s3"] = given.endpoint
    if given.anonymous or given.profile:
        return place | _set(aws_profile=given.profile)
    keys = _set(
        aws_access_key_id=given.access_key_id,
        aws_secret_access_key=given.secret_access_key,
        aws_session_token=given.session_token,
    ) or _environment(_AWS_KEYS)
    if keys or given.options or any(name.startswith(_AWS_OTHER_MEANS) for name in os.environ):
        return place | keys
    files = {
        "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials",
        "AWS_CONFIG_FILE": "~/.aws/config",
    }
    paths = (os.path.expanduser(os.environ.get(name, path)) for name, path in files.items())
    if os.environ.get("AWS_PROFILE") or any(map(os.path.isfile, paths)):
        return place | {PROFILE: os.environ.get("AWS_PROFILE", "")}
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
        raise DefinitionError(
            "There are no AWS credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or "
            "AWS_PROFILE, or name a connection."
        )
    return place


def _azure(address: Address, given: Connection) -> dict[str, str]:
    own = _connection_string(given.connection_string or "") | _set(
        azure_storage_account_name=given.account_name or _account_in(address),
        azure_storage_endpoint=given.endpoint,
        azure_storage_account_key=given.account_key,
        azure_storage_sas_key=given.sas_token,
        azure_storage_tenant_id=given.tenant_id,
        azure_storage_client_id=given.client_id,
        azure_storage_client_secret=given.client_secret,
    )
    usual = _connection_string(os.environ.get("AZURE_STORAGE_CONNECTION_STRING", ""))
    account = "azure_storage_account_name"
    if account in own and own[account] != usual.get(account, own[account]):
        usual = {}
    settings = usual | _environment(_AZURE_PLACE | _AZURE_KEYS) | own
    if given.anonymous or own.keys() & _AZURE_KEYS:
        settings = _environment(_AZURE_PLACE) | own
        if kinds := [kind for key, kind in _AZURE_CREDENTIAL_TYPES.items() if key in own]:
            settings["azure_credential_type"] = kinds[0]
    if "azure_storage_endpoint" in own:
        settings["azure_storage_use_emulator"] = "false"
    if settings.get("azure_storage_use_emulator", "").lower() in ("true", "1", "yes", "on"):
        return settings
    if account not in settings and not given.options:
        raise DefinitionError(
            f"{address} names no storage account. Set AZURE_STORAGE_ACCOUNT_NAME, name a "
            "connection, or write abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH."
        )
    if not settings.keys() & _AZURE_KEYS and _signed_in_to_azure_cli():
        settings["azure_use_azure_cli"] = "true"
    return settings


def _account_in(address: Address) -> str:
    return address.host.partition("@")[2].partition(".")[0]


def _connection_string(text: str) -> dict[str, str]:
    parts = {key.strip(): value for key, _, value in (x.partition("=") for x in text.split(";"))}
    account, suffix = parts.get("AccountName"), parts.get("EndpointSuffix")
    endpoint = parts.get("BlobEndpoint", suffix and f"https://{account}.blob.{suffix}")
    return _set(
        azure_storage_account_name=account or (endpoint or "").partition("://")[2].split(".")[0],
        azure_storage_account_key=parts.get("AccountKey"),
        azure_storage_sas_key=parts.get("SharedAccessSignature"),
        azure_storage_endpoint=endpoint and endpoint.rstrip("/"),
        azure_storage_use_emulator=parts.get("UseDevelopmentStorage"),
    )


def _signed_in_to_azure_cli() -> bool:
    folder = os.path.expanduser(os.environ.get("AZURE_CONFIG_DIR", "~/.azure"))
    return bool(shutil.which("az")) and os.path.isfile(os.path.join(folder, "azureProfile.json"))


def _gcs(given: Connection, folder: Path) -> dict[str, str]:
    place, account = _set(google_base_url=given.endpoint), given.service_account
    if account is None:
        return place | _environment(_GCS_KEYS)
    if account.lstrip().startswith("{"):
        return place | {"google_service_account_key": account}
    return place | {"google_service_account": str(folder.absolute() / os.path.expanduser(account))}


def _set(**settings: str | None) -> dict[str, str]:
    return {key: value for key, value in settings.items() if value}


def _environment(table: Mapping[str, tuple[str, ...]]) -> dict[str, str]:
    """Read here, so that the settings also hold on a machine without these variables."""
    found = {key: next(filter(None, map(os.getenv, names)), None) for key, names in table.items()}
    return _set(**found)
