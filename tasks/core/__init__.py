"""The Luigi base classes, the freshness function and the worker. Its import installs the hooks."""

from tasks.core.lifecycle import report_invalid_command_line, schedule_and_run
from tasks.core.worker import NightmillWorker
from tasks.runtime.hooks import install_hooks

install_hooks(NightmillWorker, schedule_and_run, on_exit=report_invalid_command_line)
