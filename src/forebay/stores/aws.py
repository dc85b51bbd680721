"""Keys from a profile of the AWS command line, which covers SSO, roles and helper programs."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

lazy from botocore.session import Session

from forebay.errors import DefinitionError, needs_extra
from forebay.stores.settings import PROFILE, conceal_settings

_ASK_AGAIN = timedelta(minutes=10)


def with_keys(settings: dict[str, str]) -> dict[str, str]:
    """The settings with their profile, if any, replaced by its keys as they are now."""
    if PROFILE not in settings:
        return settings
    with _explained(settings[PROFILE]):
        session = _session(settings[PROFILE])
        if (credentials := session.get_credentials()) is None:
            raise DefinitionError(f"The AWS profile '{session.profile or 'default'}' has no keys.")
        keys = credentials.get_frozen_credentials()
        found = {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
            "aws_region": session.get_config_variable("region"),
            "aws_endpoint": session.get_scoped_config().get("endpoint_url"),
        }
    if (found["aws_endpoint"] or "").startswith("http://"):
        found["allow_http"] = "true"
    merged = found | settings
    return conceal_settings(
        {key: value for key, value in merged.items() if value and key != PROFILE}
    )


def current_credential(settings: dict[str, str]) -> dict[str, Any]:
    """What obstore asks of a credential provider."""
    keys = with_keys(settings)
    return {
        "access_key_id": keys["aws_access_key_id"],
        "secret_access_key": keys["aws_secret_access_key"],
        "token": keys.get("aws_session_token"),
        "expires_at": datetime.now(UTC) + _ASK_AGAIN if PROFILE in settings else None,
    }


@cache
def _session(profile: str) -> Any:
    return Session(profile=profile or None)


@contextmanager
def _explained(profile: str) -> Iterator[None]:
    with needs_extra("aws"):
        from botocore.exceptions import BotoCoreError, ClientError
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise DefinitionError(f"The AWS profile '{profile or 'default'}' failed: {error}") from None
