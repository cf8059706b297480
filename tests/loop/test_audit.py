import pytest

from doxasim import api
from doxasim.laws.table import open_fit
from doxasim.llm import preparing
from doxasim.llm.design import Design
from doxasim.loop import audit
from doxasim.loop.question import Question
from doxasim.records.experiments import Experiment
from doxasim.society.scenario import Mixed, Scenario


@pytest.mark.slow
def test_the_audit_names_a_wrong_cell_but_not_one_rare_step(tmp_path):
    rows = ["discussant_opinion,opponent_opinion,discussant_step", "6,2,-1", *["1,5,0"] * 60]
    (tmp_path / "audit.csv").write_text("\n".join(rows))
    script, runs = preparing.script_for(Design()), Experiment.load(api.import_data(tmp_path / "audit.csv")).runs
    law = Question(Scenario(Mixed(10)), 1, "final_mean", script.protocol, 0).responder(open_fit("llama3.1"), {})
    table = audit.table(script, law, runs)
    assert table.query("cell == '6,2' and real == 1")["expected"].item() < 0.12
    assert audit.advice(table).endswith("Collect more in the cells (1,5).")
