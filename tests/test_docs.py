"""The tutorial and the README are run. Other pages need GPUs or published data, so their commands are parsed."""

import re
import shlex
import shutil
import subprocess
import textwrap
from pathlib import Path

import click
import pytest
from click.testing import CliRunner
from llm.faulty_server import conformist

from doxasim import api
from doxasim.api import studies
from doxasim.cli import main
from doxasim.laws import table

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# An option that is given twice takes its last value, so these make the commands small.
SMALL = {"simulate": "--draws 4", "tipping": "--draws 8"}


def commands(page):
    lines = re.findall(r"^    doxasim (.+)", page.read_text().replace("\\\n", ""), re.MULTILINE)
    return [shlex.split(line.replace("1e6", "1e3"), comments=True) for line in lines]


def run(lines, added):
    for words in lines:
        result = CliRunner().invoke(main, words + added.get(words[0], "").split(), catch_exceptions=False)
        assert result.exit_code == 0, (words, result.stderr)


@pytest.mark.slow
def test_the_readme_and_the_tutorials_run(server, tmp_path, monkeypatch):
    """`test_real_models.py` collects such games from the real model."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(ROOT / "doxasim" / "sample", tmp_path / "doxasim" / "sample")
    monkeypatch.chdir(tmp_path)
    server.respond = conformist
    readme, tutorial = commands(ROOT / "README.md"), commands(ROOT / "docs" / "tutorial.md")
    run(readme, SMALL)
    assert api.load("validation.nc").attrs["verdict"] == "passes"
    run(tutorial, SMALL | {"collect": f"--backend openai --base-url {server.url}"})
    assert {path.suffix for path in (tmp_path / "paper").iterdir()} == {".svg", ".png", ".csv", ".txt", ".bib"}
    assert api.load("again.nc").equals(api.load("run.nc"))
    assert (tmp_path / "both.png").stat().st_size > 10_000


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_commands_parse_and_links_lead_somewhere(page):
    for words in commands(page):
        command = main
        while isinstance(command, click.Group):
            command = command.commands[words.pop(0)]
        command.make_context(command.name, words)
    for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        headings = re.findall(r"^#+ (.+)", (page.parent / (target or page.name)).read_text(), re.MULTILINE)
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_study_files_in_the_docs_and_examples_are_valid(tmp_path):
    blocks = [x for page in PAGES for x in re.findall(r"(?<=\n\n)    \[\w+\]\n(?:    .*\n|\n)+", page.read_text())]
    for text in [*map(textwrap.dedent, blocks), *(path.read_text() for path in ROOT.glob("examples/*.toml"))]:
        (tmp_path / "study.toml").write_text(text)
        assert studies._read(tmp_path / "study.toml", None, None).tables


@pytest.mark.parametrize("law", table.LAWS.values(), ids=table.LAWS)
def test_every_prior_is_in_the_docs(law):
    rows = [line for page in PAGES for line in page.read_text().splitlines() if line.startswith("| `")]
    for name, prior in law.default_priors.items():
        any_rate = re.sub(r"^(accept|reject|opponent_moves|opponent_toward|label_kept|label_flipped)_", "RATE_", name)
        assert any((f"`{name}`" in row or f"`{any_rate}`" in row) and prior in row for row in rows), name


def test_the_cluster_script_survives_a_resubmission(tmp_path):
    """Stand-ins for its programs: the scheduler takes a moment to write the address of its job."""
    script = textwrap.dedent(
        "    #!" + (ROOT / "docs" / "studies.md").read_text().partition("    #!")[2].partition("\n\n")[0]
    )
    programs = """
    dask() { sleep 0.3; echo "$SLURM_JOB_ID" > "${@: -1}"; }
    srun() { :; }
    jq() { cat "${@: -1}"; }
    doxasim() { echo "${@: -1}"; }
    """
    for job in "1", "2":
        command = ["bash", "-c", f"SLURM_JOB_ID={job}{programs}{script}"]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout.strip() == job


def test_the_python_reference_lists_every_public_name():
    listed = set(re.findall(r"`(\w+)[`(]", (ROOT / "docs" / "python.md").read_text()))
    assert set(api.__all__) - listed <= {path.stem for path in (ROOT / "doxasim" / "api").glob("*.py")}
