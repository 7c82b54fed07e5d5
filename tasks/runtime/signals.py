"""Stopping cleanly: SIGTERM acts like Ctrl-C, and a task process stops with its parent."""

import multiprocessing
import os
import signal
import threading

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


class TaskProcessExit(SystemExit):
    """Ends a task process quietly, past any `except Exception`."""

    def __init__(self) -> None:
        super().__init__(1)


def interrupt_on_sigterm() -> None:
    """Make SIGTERM raise `KeyboardInterrupt`, unless the program has a handler of its own."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, signal.default_int_handler)


def exit_with_parent() -> None:
    """Make this task process raise `TaskProcessExit` on a stop signal or when its parent dies."""

    def raise_exit(*_: object) -> None:
        # Ctrl-C is followed by the parent's SIGTERM, which must not interrupt the clean-up.
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        raise TaskProcessExit

    def watch_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os.kill(os.getpid(), signal.SIGTERM)

    for number in STOP_SIGNALS:
        signal.signal(number, raise_exit)
    threading.Thread(target=watch_parent, daemon=True).start()
