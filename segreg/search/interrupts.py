"""Ctrl-C as a flag that searches look at, so that it never strikes between a fit and its return."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

INTERRUPT: ContextVar[threading.Event | None] = ContextVar("interrupt", default=None)
"""The flag of this thread's searches. Whoever runs them on a worker thread sets one."""


@contextmanager
def listening() -> Iterator[threading.Event]:
    """Yield a flag that the first Ctrl-C sets; a second one raises as usual.

    A program's own handler is left alone, and its ``KeyboardInterrupt`` is caught where it can be.
    """
    pressed, usual = INTERRUPT.get() or threading.Event(), signal.default_int_handler

    def press(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, usual)

    with ExitStack() as undo:
        undo.callback(INTERRUPT.reset, INTERRUPT.set(pressed))
        is_main = threading.current_thread() is threading.main_thread()
        if is_main and signal.getsignal(signal.SIGINT) is usual:
            undo.callback(signal.signal, signal.SIGINT, usual)
            signal.signal(signal.SIGINT, press)
        yield pressed
