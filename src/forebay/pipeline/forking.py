"""Python work beside other Python work, which threads would only take turns at."""

import os
import pickle
import signal
from collections.abc import Callable


def may_fork() -> bool:
    """Whether this process has one thread, and no other plan for its children. Only Linux tells."""
    try:
        threads = os.listdir("/proc/self/task")
    except OSError:
        return False
    return len(threads) == 1 and signal.getsignal(signal.SIGCHLD) == signal.SIG_DFL


def beside[Result](work: Callable[[], Result], meanwhile: Callable[[], None]) -> Result | None:
    """What a child process makes of `work`. None if it fails, whatever the cause."""
    reading, writing = os.pipe()
    with open(reading, "rb") as answer:
        with open(writing, "wb") as pipe:
            try:
                child = os.fork()
            except OSError:
                return None
            if not child:
                code = 1
                try:
                    signal.signal(signal.SIGINT, signal.SIG_DFL)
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
