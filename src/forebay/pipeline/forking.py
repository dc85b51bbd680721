"""Python work beside other Python work, which threads would only take turns at."""

import os
import pickle
import signal
from collections.abc import Callable


def is_alone() -> bool:
    """Whether this process has one thread, and so can be forked safely. Only Linux tells."""
    try:
        return len(os.listdir("/proc/self/task")) == 1
    except OSError:
        return False


def beside[Result](work: Callable[[], Result], meanwhile: Callable[[], None]) -> Result | None:
    """What a child process makes of `work`. None if it fails, whatever the cause."""
    reading, writing = os.pipe()
    with open(reading, "rb") as answer:
        with open(writing, "wb") as pipe:
            if not (child := os.fork()):
                code = 1
                try:
                    answer.close()
                    pickle.dump(work(), pipe)
                    pipe.flush()
                    code = 0
                finally:
                    os._exit(code)
        try:
            meanwhile()
            data = answer.read()
        except BaseException:
            os.kill(child, signal.SIGKILL)
            raise
        finally:
            _, status = os.waitpid(child, 0)
    return None if status else pickle.loads(data)
