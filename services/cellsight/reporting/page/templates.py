"""The pages' templates, and the scripts that go into a report."""

import base64
from functools import cache
from importlib import resources

import jinja2


def _count(number: float | None) -> str:
    return "" if number is None else f"{number:,.0f}"


def _share(part: float, whole: float = 1) -> str:
    return f"{part / whole if whole else 0:.1%}"


def _significant(number: float | None, digits: int = 2) -> str:
    return "" if number is None else f"{number:.{digits}g}"


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__, "assets"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
TEMPLATES.filters |= {"count": _count, "share": _share, "significant": _significant}


@cache
def import_map() -> dict[str, dict[str, str]]:
    """Give every script as a module in a data URL, so that one file holds them all with no bundler.

    They import scripts/dom.js as ``#dom``, which package.json tells the linter too.
    """
    scripts = resources.files(__package__) / "assets" / "scripts"
    imports = {}
    for script in sorted(scripts.iterdir(), key=lambda file: file.name):
        # The last line gives the module its name in a browser's error messages.
        source = script.read_bytes() + f"//# sourceURL={script.name}".encode()
        url = f"data:text/javascript;charset=utf-8;base64,{base64.b64encode(source).decode()}"
        imports[f"#{script.name.removesuffix('.js')}"] = url
    return {"imports": imports}
