"""HTML pages from Jinja2 templates, in which users' and models' text stays text."""

from importlib.resources import files

from jinja2 import Environment, FunctionLoader, StrictUndefined


def render_page(package: str, template: str, **values: object) -> str:
    """Fill a template that is stored in `package`. Every value is escaped."""
    loader = FunctionLoader(lambda name: files(package).joinpath(name).read_text(encoding="utf-8"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    return environment.get_template(template).render(values)
