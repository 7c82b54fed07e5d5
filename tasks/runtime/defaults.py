"""Default values: the Luigi settings that pipelines depend on, and those of a task's options.

Luigi reads `luigi.cfg` from the current directory, which cron usually misses. So the settings apply
wherever the user's own configuration and command line have no value.
"""

import luigi
from luigi.configuration import LuigiTomlParser, get_config

DEFAULTS: dict[str, dict[str, str | int]] = {
    "core": {"log_level": "WARNING", "rpc-retry-attempts": 3, "rpc-retry-wait": 1},
    "worker": {"check_complete_on_run": "true"},
    # luigid would not rerun a task for ten seconds after it finished, even with new input.
    "scheduler": {"stable_done_cooldown_secs": 0},
    # Luigi's own defaults are all 0.
    "retcode": {
        "already_running": 10,
        "missing_data": 20,
        "not_run": 25,
        "task_failed": 30,
        "scheduling_error": 35,
        "unhandled_exception": 40,
    },
}


def apply_defaults() -> None:
    """Set each of `DEFAULTS` that Luigi's configuration lacks."""
    config = get_config()
    for section, options in DEFAULTS.items():
        for option, value in options.items():
            if config.has_option(section, option):
                continue
            if isinstance(config, LuigiTomlParser):
                config.set(section, option, value)
            else:
                config.set(section, option.replace("-", "_"), str(value))


def format_default(task_family: str, name: str, parameter: luigi.Parameter) -> str | None:
    """Return an option's configured default as text, or None if the option is required."""
    if not parameter.has_task_value(task_family, name):
        return None
    value = parameter.task_value(task_family, name)
    is_public = parameter.visibility == luigi.parameter.ParameterVisibility.PUBLIC
    return str(parameter.serialize(value)) if is_public and value is not None else ""
