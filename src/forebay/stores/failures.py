"""Turns an object store's errors into messages that say whether running again can help."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from obstore import exceptions

from forebay.definition.secrets import scrub
from forebay.errors import DefinitionError, SystemFault

_NO_BUCKET = re.compile(r"NoSuchBucket|ContainerNotFound|FilesystemNotFound|InvalidBucketName")
_REFUSED = re.compile(
    r"status code: 40[13]\b|\b(?:InvalidToken|ExpiredToken|invalid_client|invalid_grant)"
)
_WRONG_REGION = re.compile(r"incorrectly configured region|AuthorizationHeaderMalformed")
_BAD_KEY = re.compile(r"InvalidPath|Could not parse path|illegal character|empty path segment")
_CUT_OFF = re.compile(r"HttpError \{\s+kind: (?:Interrupted|Timeout|Unknown)")
_CODE = re.compile(r"<Code>(\w+)</Code>")
_CAUSE = re.compile(r'message: "([^"]+)"')
_QUERY = re.compile(r"(https?://[^\s?]+)\?\S+")
_PAUSES = (0.05, 0.2, 1, 3)


class Unsettled(SystemFault):
    """The request may or may not have taken effect."""


def insist[R](request: Callable[[], R]) -> R:
    """For a conditional write or a delete, which the client does not repeat once it was sent."""
    for pause in _PAUSES:
        with suppress(Unsettled):
            return request()
        time.sleep(pause)
    return request()


@contextmanager
def explained(action: str, where: str) -> Iterator[None]:
    """A missing key stays a FileNotFoundError. The library's own error can hold a signature."""
    try:
        yield
    except (exceptions.BaseError, FileNotFoundError, ValueError) as error:
        if isinstance(error, FileNotFoundError) and error.filename:  # a file on this machine
            raise
        raise _translate(error, f"Could not {action} {where}") from None


def summary(error: Exception) -> str:
    text, _, debug = str(error).partition("\n\nDebug source:")
    if code := _CODE.search(text):
        return code[1]
    causes = "".join(f": {cause}" for cause in _CAUSE.findall(debug)[-1:] if cause not in text)
    return scrub(_QUERY.sub(r"\1", text.partition("\n")[0]) + causes).rstrip(".: ")


def _translate(error: Exception, failure: str) -> Exception:
    text, cause = str(error), summary(error)
    if _NO_BUCKET.search(text):
        return DefinitionError(
            f"{failure}: there is no such bucket or container ({cause}). "
            "Check its name, or create it."
        )
    if isinstance(error, FileNotFoundError):
        return FileNotFoundError(f"{failure}: there is no such file.")
    if _WRONG_REGION.search(text):
        return DefinitionError(
            f"{failure}: the bucket is in another region. "
            "Set AWS_REGION, or its connection's `region`."
        )
    denied = (exceptions.PermissionDeniedError, exceptions.UnauthenticatedError)
    if isinstance(error, denied) or _REFUSED.search(text):
        return DefinitionError(
            f"{failure}: access was refused ({cause}). Check the credentials and what they may do."
        )
    if _BAD_KEY.search(text):
        return DefinitionError(
            f"{failure}: {cause}. A key cannot hold `//`, a `.` or `..` folder or a control "
            "character. Rename it, or choose a folder without it."
        )
    fault = Unsettled if _CUT_OFF.search(text) else SystemFault
    return fault(f"{failure}: {cause}. Running again may help.")
