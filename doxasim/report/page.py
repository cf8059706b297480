"""One offline page for any set of results, and a short summary of one result for a notebook."""

import base64
import hashlib
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import jinja2

from doxasim import __version__, progress
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.report import figures, headline, methods, parts, sections
from doxasim.report.sections import Named


def _slug(title: str) -> str:
    return re.sub(r"\W+", "-", title.lower()).strip("-")[:80]


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("doxasim.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters.update(number=parts.number, slug=_slug, base64=_base64, readable=methods.readable)


def write(
    results: Sequence[Named],
    path: Path,
    export: PathLike | None,
    leading: Sequence[str] = (),
    style: str = "lines",
    title: str | None = None,
) -> None:
    """Write the page and, into `export`, its parts as files. The sections on the `leading` names come first."""
    with figures.styled(), progress.task("Drawing the report", 2) as advance:
        made = sorted(sections.make(results, style), key=partial(_place, leading))
        first = next((section for section in made if section.answers), made[0])
        advance(1)
        account = methods.write(results)
        # The page's policy lets this one script run, by its hash, and no other.
        script = (Path(__file__).parent / "templates" / "report.js").read_text(encoding="utf-8")
        html = _TEMPLATES.get_template("report.html").render(
            sections=made,
            first=first,
            cautions=headline.cautions(first),
            title=title or first.title,
            methods=account,
            script=script,
            script_hash=hashlib.sha256(script.encode()).digest(),
            version=__version__,
        )
        _write_file(path, html.encode())
        if export is not None:
            _export(made, account, Path(export))


def _place(leading: Sequence[str], section: parts.Section) -> int:
    return next((place for place, name in enumerate(leading) if section.title.endswith(name)), len(leading))


def summary(result: files.Stored) -> str:
    """Return the HTML of a result's first section, with its first plot."""
    with figures.styled():
        section = sections.make([("result", result)], "lines", given_first=True)[0]
        names = result["posterior"] if result.attrs["kind"] == "fit" else result
        return _TEMPLATES.get_template("summary.html").render(section=section, variables=list(names.data_vars))


def _export(made: Sequence[parts.Section], account: methods.Methods, folder: Path) -> None:
    for number, section in enumerate(made, start=1):
        for index, plot in enumerate(section.plots, start=1):
            for form in "svg", "png":
                _write_file(folder / f"{number}-{index}-{_slug(plot.title)}.{form}", plot.image(form, 300))
            _write_file(folder / f"{number}-{index}-{_slug(plot.title)}.csv", plot.numbers.csv())
        for index, table in enumerate(section.tables, start=len(section.plots) + 1):
            _write_file(folder / f"{number}-{index}-{_slug(table.title)}.csv", table.csv())
    if account.paragraphs:
        _write_file(folder / "methods.txt", account.text.encode())
        _write_file(folder / "references.bib", account.bibtex.encode())


def _write_file(path: Path, content: bytes) -> None:
    with files.atomic(path) as scratch:
        scratch.write_bytes(content)
