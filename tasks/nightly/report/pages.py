"""Renders the templates, which escape every value."""

from functools import cache
from pathlib import Path

import jinja2

from tasks.nightly.report import formatting


def render_template(name: str, **variables: object) -> str:
    return _create_environment().get_template(name).render(variables)


@cache
def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    for name, function in vars(formatting).items():
        if name.startswith("format_"):
            environment.filters[name.removeprefix("format_")] = function
    return environment
