"""One obstore client for each bucket and account, shared by all threads of a process."""

from datetime import timedelta
from functools import lru_cache, partial
from typing import Any

from obstore.exceptions import BaseError
from obstore.store import AzureStore, GCSStore, S3Store

from forebay.definition.address import Address
from forebay.errors import DefinitionError
from forebay.stores.aws import current_credential, with_keys
from forebay.stores.failures import summary
from forebay.stores.settings import conceal_settings

type Client = S3Store | AzureStore | GCSStore

_CLIENTS: dict[str, Any] = {
    "s3": lambda url, **settings: S3Store(url.partition("://")[2], **settings),
    "azure": AzureStore.from_url,
    "gcs": GCSStore.from_url,
}
_RETRIES = {
    "max_retries": 6,
    "retry_timeout": timedelta(minutes=3),
    "backoff": {
        "init_backoff": timedelta(seconds=0.2),
        "max_backoff": timedelta(seconds=10),
        "base": 2,
    },
}
# By default a whole request may take 30 seconds, which is too little on a slow line.
_PATIENCE = {"timeout": "1h", "read_timeout": "90s"}
_HTTP_SETTINGS = (
    *("allow_http", "allow_invalid_certificates", "connect_timeout", "read_timeout", "timeout"),
    *("proxy_url", "proxy_ca_certificate", "proxy_excludes", "user_agent", "http1_only"),
)
_AWS_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")


def client_for(address: Address, settings: dict[str, str]) -> Client:
    return _client(address.kind, f"{address.scheme}://{address.host}", tuple(settings.items()))


@lru_cache(maxsize=64)
def _client(kind: str, url: str, pairs: tuple[tuple[str, str], ...]) -> Client:
    settings = conceal_settings(dict(pairs))
    config = dict(with_keys(settings))
    http = _PATIENCE | {key: config.pop(key) for key in _HTTP_SETTINGS if key in config}
    provider = None
    if config.keys() >= set(_AWS_KEYS[:2]):
        # Given as settings, these keys would be sent with the environment's session token.
        provider = partial(current_credential, settings)
        config = {key: value for key, value in config.items() if key not in _AWS_KEYS}
    try:
        client: Client = _CLIENTS[kind](
            url,
            config=config,
            client_options=http,
            retry_config=_RETRIES,
            credential_provider=provider,
        )
    except (BaseError, ValueError) as error:
        raise DefinitionError(f"The settings for {url} are wrong: {summary(error)}.") from None
    return client
