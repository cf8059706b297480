"""No command replaces a file that it reads, under whatever name the output reaches it."""

import shlex
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import click
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim import InputError, api, protocols
from doxasim.cli import main
from doxasim.records import ready

MODEL = "--model in --dry-run"
DATA = "[data]\nsources = '{read}'\n[calibrate]\nholdout = 0.5\n[simulate]\nagents = 10\n"
FORECAST = "[simulate]\nfit = 'llama3.1'\n"
SWEPT = "[sweep]\nreverse = [false]\n"
LOOP = "[model]\nmodel = 'in'\n[question]\n[loop]\n"


class Case(NamedTuple):
    """A command that reads the file `{read}`, and writes `written`, either as `{file}` or into `{folder}`."""

    line: str
    written: str = "out.nc"
    study: str = ""
    source: str = "in/input.nc"


CASES = [
    Case("import {read} -o {file}"),
    Case("import in/log.jsonl --network {read} -o {file}"),
    Case("import in -o {file}", source="in/deep/a_shifts.json"),
    Case("import in -o {file}", source="in/model/topic/all_probs.npy"),
    *[Case(f"{command} {{read}} -o {{file}}") for command in ("calibrate", "compare", "crossval", "transitions")],
    Case("validate {read} data.nc -o {file}"),
    Case("validate llama3.1 {read} -o {file}"),
    Case("simulate {read} --agents 10 -o {file}"),
    Case("simulate llama3.1 --agents 10 --mix {read}=0.5 -o {file}"),
    *[
        Case(f"simulate llama3.1 --{key} {{read}} -o {{file}}")
        for key in ("network", "groups", "opinions", "validation")
    ],
    Case("import in -o {file}", source="in/meetings.csv"),
    Case("simulate llama3.1 --agents 10 --event 'sweep=1 switch=1 fit={read}' -o {file}"),
    Case("tipping {read} --agents 10 --committed-opinion 0 -o {file}"),
    Case("tipping llama3.1 --network {read} --committed-opinion 0 --figure {file}", "out.png"),
    Case("report llama3.1 {read} -o {file}", "out.html"),
    Case("plot {read} -o {file}", "out.png"),
    Case("table {read} -o {file}", "out.csv"),
    Case("robustness {read} -o {file}"),
    Case("robustness run.nc --data {read} -o {file}"),
    Case("contrast run.nc {read} -o {file}"),
    Case("hysteresis llama3.1 --agents 10 --data {read} -o {file}"),
    Case("simulate llama3.1 --agents 10 --committed 0.1 --committed-opinion 0 --committed-on {read} -o {file}"),
    Case(f"collect group {MODEL} --questions {{read}} -o {{folder}}", "data.nc"),
    Case("rerun {read} -o {file}"),
    Case("report {read} -o page.html --export {folder}", "1-1-shares.csv"),
    *[Case(f"collect {kind} {MODEL} --prompts {{read}} -o {{folder}}", "data.nc") for kind in ("dyads", "debates")],
    *[
        Case(f"collect {name} {MODEL} --network {{read}} -o {{folder}}", "data.nc")
        for name in ("network", *protocols.BUILT_IN)
    ],
    Case(f"collect network {MODEL} --opinions {{read}} -o {{folder}}", "transcripts.jsonl"),
    Case(f"collect game {MODEL} --agents 4 --personas {{read}} -o {{folder}}", "agents.csv"),
    Case(f"collect view {MODEL} --network {{read}} -o {{folder}}", "edges.csv"),
    Case(f"collect view {MODEL} --spread 4 --wordings {{read}} -o {{folder}}", "runs.csv"),
    Case(f"collect dyads {MODEL} --adapters in -o {{folder}}", "design.json", source="in/design.json"),
    Case("finetune {read} --model in -o {folder}", "messages.jsonl"),
    Case("models --rebuild in --only llama3.1 -o {folder}", "llama3.1.nc", source="in/opinion_proba_results.json"),
    Case("demo -o {folder}", "run.nc", source="ready/llama3.1-70b.nc"),
    Case("simulate llama3.1 --agents 10 -o {file}", source="ready/llama3.1.nc"),
    *[
        Case("run study.toml -o {folder}", name, DATA)
        for name in ("data.nc", "fit.nc", "validation.nc", "run.nc", "stages.json", "report.html")
    ],
    Case("run study.toml -o {folder}", "run.nc", FORECAST + "network = '{read}'"),
    Case("run study.toml -o {folder}", "run.nc", FORECAST + "network = 'study.toml'\ngroups = '{read}'"),
    Case("run study.toml -o {folder}", "run.nc", FORECAST + "agents = 9\nmix = {{'{read}' = 0.5}}"),
    Case(
        "run study.toml -o {folder}",
        "run.nc",
        FORECAST + "agents = 9\nevents = [{{sweep = 1, switch = 1, fit = '{read}'}}]",
    ),
    Case("run study.toml -o {folder}", "report.html", FORECAST + "agents = 9", source="study.toml"),
    Case("sweep study.toml -o {folder}", "fit.nc", DATA + SWEPT),
    Case("sweep study.toml -o {folder}", "sweep.nc", "[sweep]\nfit = ['llama3.1', '{read}']"),
    Case("loop study.toml -o {folder}", "fit.nc", LOOP + "start_from = '{read}'"),
    Case("loop study.toml -o {folder}", "loop.nc", LOOP.replace("[loop]", "opinions = '{read}'\n[loop]")),
]
READ_NO_FILE = {"network"}


def commands(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands(command, f"{name} ") if isinstance(command, click.Group) else [prefix + name]


def test_every_command_has_a_case():
    left_out = {name for name in commands(main) if not any(case.line.startswith(f"{name} ") for case in CASES)}
    assert left_out == READ_NO_FILE


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def link(source, written, how):
    written.parent.mkdir()
    if how == "hard":
        written.hardlink_to(source)
    elif how == "from the output":
        written.symlink_to(source.absolute())
    else:
        source.rename(written)
        source.symlink_to(written.absolute())


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.line.partition(' -')[0]}-{case.written}")
@settings(max_examples=5)
@given(
    how=st.sampled_from(["hard", "from the output", "from the input"]),
    folder=st.sampled_from(["out", "./out/", "in/../out", "new/../out", "alias", "{here}/out"]),
    by_output_name=st.booleans(),
)
def test_an_output_that_is_an_input_is_refused_before_any_work(case, how, folder, by_output_name):
    with tempfile.TemporaryDirectory() as here, chdir(here), pytest.MonkeyPatch.context() as patch:
        patch.setattr(ready, "FOLDER", Path(here) / "ready")
        source, written = Path(case.source), Path("out") / case.written
        Path("in").mkdir()
        source.parent.mkdir(parents=True, exist_ok=True)
        source.write_text("precious")
        read = written if by_output_name else source
        Path("study.toml").write_text(case.study.format(read=read))
        link(source, written, how)
        Path("alias").symlink_to("out")
        before = contents()

        folder = folder.format(here=here)
        line = case.line.format(read=read, folder=folder, file=f"{folder}/{case.written}")
        result = CliRunner().invoke(main, shlex.split(line))
        assert result.exit_code == 1
        assert "would replace the input" in result.stderr
        assert contents() == before


def test_a_result_that_was_opened_from_the_output_is_an_input(tmp_path):
    path = shutil.copy(ready.locate("llama3.1"), tmp_path / "fit.nc")
    with pytest.raises(InputError, match="would replace the input"):
        api.simulate(api.load(path), agents=10, output=path)


def test_an_import_may_write_into_its_source_folder_but_not_over_a_collection(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored" / "v1" / "collection", tmp_path / "collection")
    for name in ("data.nc", "journal.jsonl"):
        with pytest.raises(InputError, match="would replace the input"):
            api.import_data(tmp_path, output=folder / name)
    for _ in range(2):
        api.import_data(folder, output=folder / "imported.nc")


def test_a_loop_cannot_start_from_its_own_collection(tmp_path):
    (tmp_path / "collected").mkdir()
    (tmp_path / "collected" / "data.nc").touch()
    (tmp_path / "study.toml").write_text(LOOP + "start_from = 'collected/data.nc'")
    with pytest.raises(InputError, match="holds the input"):
        api.loop(tmp_path / "study.toml", output=tmp_path)
