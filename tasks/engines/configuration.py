"""Runner settings: mrjob's options, from mrjob.conf and from `[mrjob_ENGINE]` in luigi.cfg."""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from luigi.configuration import get_config
from mrjob.conf import find_mrjob_conf, load_opts_from_mrjob_confs
from mrjob.util import expand_path
lazy from mrjob.setup import parse_setup_cmd

from tasks.errors import NightmillError
from tasks.jobcode.versions import AccessKind, get_version

FILE_OPTIONS = ("libjars", "py_files", "upload_archives", "upload_dirs", "upload_files")
# The options that can change a job's rows. The others only say where and how it runs.
TRACKED_OPTIONS = ("cmdenv", "jobconf", "setup", *FILE_OPTIONS)
LUIGI_CONFIGURED_RUNNERS = ("hadoop", "spark")

type Options = dict[str, Any]

# For each runner and list of paths: the versions of all files that were read, and their options.
_parsed: dict[tuple[str, ...], tuple[dict[str, str], list[Options]]] = {}


def list_conf_paths(conf_paths: Sequence[str] | None) -> list[str]:
    """Return the paths given by `--conf-path`, or the default mrjob.conf if that is None."""
    return list(filter(None, [find_mrjob_conf()] if conf_paths is None else conf_paths))


def read_luigi_options(runner: str) -> Options:
    """Return the options in the section `[mrjob_<runner>]` of Luigi's configuration."""
    config, section = get_config(), f"mrjob_{runner}"
    if hasattr(config, "data"):  # Luigi's TOML configuration, whose values have types.
        return dict(config.data.get(section, {}))
    keys = config.options(section) if config.has_section(section) else []
    return {key: _parse_value(section, key, config.get(section, key)) for key in keys}


def get_tracked_settings(
    runner: str, conf_paths: Sequence[str] | None
) -> Iterator[tuple[str, str, list[Any]]]:
    """Yield the source, the name and the values of each of `TRACKED_OPTIONS` that is set."""
    sources = {"mrjob.conf": _read_conf_files(runner, list_conf_paths(conf_paths))}
    if runner in LUIGI_CONFIGURED_RUNNERS:
        sources[f"[mrjob_{runner}]"] = [read_luigi_options(runner)]
    for label, layers in sources.items():
        for option in TRACKED_OPTIONS:
            if values := [options[option] for options in layers if options.get(option)]:
                yield label, option, values


def list_setting_files(option: str, values: list[Any]) -> list[str]:
    """Return the local paths that the `values` of `option` name.

    >>> list_setting_files("upload_files", [["/a#b", "hdfs:///c"], "/d"])
    ['/a', '/d']
    >>> list_setting_files("setup", [["source /env.sh#"]])
    ['/env.sh']
    """
    items = [item for value in values for item in (value if isinstance(value, list) else [value])]
    if option == "setup":
        tokens = [token for command in items for token in parse_setup_cmd(str(command))]
        items = [token["path"] for token in tokens if isinstance(token, dict)]
    elif option not in FILE_OPTIONS:
        return []
    paths = (str(item).removeprefix("file://").partition("#")[0] for item in items)
    return [os.path.abspath(expand_path(path)) for path in paths if "://" not in path]


def _read_conf_files(runner: str, paths: list[str]) -> list[Options]:
    """Parsing YAML takes milliseconds, so it is repeated only when a file has changed."""
    key = (runner, *paths)
    versions, layers = _parsed.get(key, ({}, []))
    if paths and (not versions or versions != _get_versions(list(versions))):
        try:
            loaded = load_opts_from_mrjob_confs(runner, paths)
        except Exception as error:  # YAML, JSON and mrjob each have their own error types.
            raise NightmillError(f"Cannot read {' or '.join(paths)}: {error}") from None
        layers = [options for _, options in loaded]
        _parsed[key] = _get_versions([*paths, *(path for path, _ in loaded if path)]), layers
    return layers


def _get_versions(paths: list[str]) -> dict[str, str]:
    return {path: get_version(AccessKind.FILE, path) for path in paths}


def _parse_value(section: str, key: str, text: str) -> Any:
    """Lists, mappings and booleans are written as JSON.

    >>> [_parse_value("s", "k", text) for text in ('{"a": 1}', "python3 -u", "false")]
    [{'a': 1}, 'python3 -u', False]
    """
    if not (text.startswith(("[", "{")) or text in ("true", "false")):
        return text
    try:
        return json.loads(text)
    except ValueError as error:
        raise NightmillError(f"[{section}] {key} in luigi.cfg is not JSON: {error}") from None
