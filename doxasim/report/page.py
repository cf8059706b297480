"""One offline page for any set of results, and a short summary of one result for a notebook."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from doxasim import __version__, progress
from doxasim.records import files
from doxasim.report import figures, methods, parts, sections
from doxasim.report.sections import Named

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("doxasim.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
)
_TEMPLATES.filters.update(number=parts.number, slug=parts.slug)


def write(
    results: Sequence[Named],
    path: Path,
    export: files.PathLike | None,
    leading: Sequence[str] = (),
    style: str = "lines",
) -> None:
    """`results` pairs each result with the name to show for it. The sections on the `leading` names come first."""
    with figures.styled(), progress.task("Drawing the report", 2) as advance:
        made = sections.of(results, style)
        made.sort(key=lambda section: not section.title.endswith(tuple(leading)))
        advance(1)
        account = methods.of(sections.unpacked(results))
        # The page's policy lets this one script run, by its hash, and no other.
        script = (Path(__file__).parent / "templates" / "society.js").read_text(encoding="utf-8")
        html = _TEMPLATES.get_template("report.html").render(
            sections=made,
            methods=account,
            script=script if any(plot.live for section in made for plot in section.plots) else "",
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
        )
        _put(path, html.encode())
        if export is not None:
            _export(made, account, Path(export))


def summary(result: files.Stored) -> str:
    """The result's first section, with its first plot."""
    with figures.styled():
        section = sections.of([("result", result)], "lines", given_first=True)[0]
        names = result["posterior"] if result.attrs["kind"] == "fit" else result
        return _TEMPLATES.get_template("summary.html").render(section=section, variables=list(names.data_vars))


def _export(made: Sequence[parts.Section], account: methods.Methods, folder: Path) -> None:
    for number, section in enumerate(made, start=1):
        exported: list[parts.Plot | parts.Table] = [*section.plots, *section.tables]
        for index, part in enumerate(exported, start=1):
            for suffix, content in part.files().items():
                _put(folder / f"{number}-{index}-{parts.slug(part.title)}{suffix}", content)
    if account.paragraphs:
        _put(folder / "methods.txt", account.text.encode())
        _put(folder / "references.bib", account.bibtex.encode())


def _put(path: Path, content: bytes) -> None:
    with files.atomic(path) as scratch:
        scratch.write_bytes(content)
