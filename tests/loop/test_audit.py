from doxasim import api
from doxasim.laws.table import open_fit
from doxasim.loop import audit


def test_the_audit_names_a_wrong_cell_but_not_one_rare_step(tmp_path):
    rows = ["discussant_opinion,opponent_opinion,discussant_step", "6,2,-1", *["1,5,0"] * 60]
    (tmp_path / "audit.csv").write_text("\n".join(rows))
    table = audit.of_debates(open_fit("llama3.1"), api.import_data(tmp_path / "audit.csv"))
    assert table.query("cell == '6,2'")["expected"].iloc[0] < 0.12
    assert audit.advice(table).endswith("Collect more in the cells (1,5).")
