"""Templates to HTML. Every value is escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from streampref import __version__

_TEMPLATES = Environment(
    loader=PackageLoader("streampref.web"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["grouped"] = "{:,.0f}".format


def render(template: str, **values: Any) -> bytes:
    page = _TEMPLATES.get_template(template).render(version=__version__, **values)
    return page.encode(errors="backslashreplace")
