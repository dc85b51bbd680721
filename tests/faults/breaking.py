"""Makes one write to a local lake go wrong."""

import errno
import threading
from contextlib import contextmanager, suppress

import pytest
from deltalake import DeltaTable

from forebay.errors import SystemFault
from forebay.stores.local import LocalStore

KINDS = ("fails", "kills", "lands_but_fails")


class Killed(BaseException):
    """The process is gone: from here on, nothing that it tries reaches the lake."""


class Breaker:
    def __init__(self, at, kind):
        self.at, self.kind = at, kind
        self.writes = []
        self.dead = False
        self._lock = threading.RLock()

    def write(self, label, action):
        with self._lock:
            if self.dead:
                raise Killed
            self.writes.append(label)
            if len(self.writes) - 1 != self.at:
                return action()
            if self.kind == "kills":
                self.dead = True
                raise Killed
            if self.kind == "lands_but_fails":
                action()
            raise OSError(errno.EIO, "Input/output error")

    @property
    def struck(self):
        return self.at is not None and len(self.writes) > self.at


@contextmanager
def breaking(at=None, kind=None):
    """Write number `at` goes wrong. Each file of an upload or a delete is a write of its own."""
    breaker = Breaker(at, kind)

    def whole(owner, name):
        real = getattr(owner, name)
        return lambda self, *given: breaker.write((name, *given[:1]), lambda: real(self, *given))

    def one_by_one(name, key_of):
        real = getattr(LocalStore, name)

        def method(self, items):
            for item in list(items):
                breaker.write((name, key_of(item)), lambda item=item: real(self, [item]))

        return method

    with pytest.MonkeyPatch.context() as patch:
        for name in ("put", "put_new"):
            patch.setattr(LocalStore, name, whole(LocalStore, name))
        for name in ("create_checkpoint", "cleanup_metadata"):
            patch.setattr(DeltaTable, name, whole(DeltaTable, name))
        patch.setattr(LocalStore, "upload", one_by_one("upload", lambda pair: pair[0]))
        patch.setattr(LocalStore, "delete", one_by_one("delete", str))
        with suppress(Killed, SystemFault):
            yield breaker


@contextmanager
def just_before(prefix, action):
    """Runs `action` once, as another process might, before a key with this prefix is claimed."""
    real, waiting = LocalStore.put_new, [action]

    def put_new(self, key, data):
        if key.startswith(prefix) and waiting:
            waiting.pop()()
        return real(self, key, data)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(LocalStore, "put_new", put_new)
        yield
    assert not waiting


@contextmanager
def killed_before(prefix):
    """The command inside dies as it is about to claim a key with this prefix."""
    with breaking() as breaker:

        def die():
            breaker.dead = True
            raise Killed

        with just_before(prefix, die):
            yield
    assert breaker.dead
