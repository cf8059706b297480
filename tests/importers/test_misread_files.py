"""Files that are easy to take for something else. Each gives its clean twin's result, or a refusal with the cause."""

import zipfile
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import plain_runs
import pyarrow as pa
import pyarrow.parquet
import pytest
import synthetic
import synthetic_games
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale
from doxasim.society import start_opinions, traits
from doxasim.society.scenario import Mixed, Scenario

CASES = Path(__file__).parent / "inputs" / "misread"
FIVE, WORDS = {"scale": "1..5"}, {"choices": "a,b"}
LONG = 1234567890123456790


def clean(case):
    return pd.read_csv(CASES / case / "clean.csv")


def notices(data):
    return dict(files.notices_of(data))


def held(source, **options):
    return sorted(api.import_data(source, **options)["fingerprint"].values)


def resumed(table, checkpoint, crash):
    return pd.concat([table[:crash], table[checkpoint:]], ignore_index=True)


def debates(seed=0, agents=12, sweeps=5, named=True, **options):
    scenario = Scenario(Mixed(agents), shares=(1,) * 7)
    return synthetic.debates(synthetic.law(), scenario, sweeps, seed, named=named, **options)


def game(seed=0):
    return synthetic_games.tables([seed], agents=8, sweeps=6)["meetings"]


def written(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def edges_in(source, **options):
    return sorted(map(sorted, api.to_networkx(source, **options).edges))


@pytest.mark.parametrize(
    ("case", "options", "remedy", "notice"),
    [
        ("resume-debates", {}, {}, "dropped: 4,"),
        ("resume-debates-frozen-advice", {}, {}, "dropped: 200, from row 202 to row 401"),
        ("resume-dyads", {}, {}, "dropped: 2,"),
        ("qualtrics-headers", FIVE, {}, "rows 2 and 3 were passed over"),
        ("start-then-round1", FIVE, {}, ""),
        ("dyads-round1", {}, {"start_round": 1}, ""),
        ("otree-groups", {"choices": "M,Q"}, {"columns": {"run": "run+group"}}, ""),
        ("otree-groups", {"choices": "M,Q"}, {"columns": {"run": "group"}, "ignore_columns": "run"}, ""),
    ],
)
def test_a_table_gives_what_its_clean_twin_gives(case, options, remedy, notice):
    (awkward,), (twin,) = (CASES.glob(f"{case}/{name}*") for name in ("input", "clean"))
    if remedy:
        with pytest.raises(InputError, match=r"--start-round 1|--column run=run\+group"):
            api.import_data(awkward, **options)
    data = api.import_data(awkward, **options, **remedy)
    assert sorted(data["fingerprint"].values) == held(twin, **options)
    assert notice in " ".join(notices(data).values())
    assert not [code for code in notices(data) if "frozen" in code]


class TestRowsWrittenTwice:
    @pytest.mark.slow
    def test_short_sweeps_whose_rows_recur_by_luck_are_read_whole(self):
        society = Scenario(Mixed(40), scale=Scale(7), shares=(1,) * 7)
        table = synthetic.runs(synthetic.law(0.4, 0.2, reject=0), society, 20, range(10)).drop(columns="opponent_step")
        assert api.import_data(table).sizes["run"] == 10

    @pytest.mark.slow
    @settings(max_examples=5)
    @given(st.integers(0, 99), st.integers(0, 30), st.integers(1, 29))
    def test_a_sweep_an_id_or_a_time_shows_the_copies(self, seed, checkpoint, length):
        named, bare = debates(seed), debates(seed, named=False).drop(columns="sweep")
        times = pd.date_range("2026-01-01", periods=len(bare), freq="s")
        for table in named, bare.assign(debate_id=bare.index), bare.assign(timestamp=times):
            assert held(resumed(table, checkpoint, checkpoint + length)) == held(table)

    def test_opinions_that_do_not_follow_on_show_them_even_after_two_crashes(self):
        table = debates().drop(columns="sweep")
        assert held(resumed(resumed(table, 40, 50), 10, 25)) == held(table)

    def test_a_sweep_that_is_too_long_shows_them(self):
        table = debates(named=False)
        assert held(resumed(table, 24, 31)) == held(table)

    def test_a_sweep_that_lost_no_meeting_is_not_cut_to_the_others_size(self):
        table = pd.DataFrame({"sweep": np.repeat([0, 1, 2], [12, 11, 11]), "discussant_opinion": 0})
        assert api.import_data(table.assign(opponent_opinion=6, discussant_step=0)).attrs["observations"] == 34

    def test_every_society_table_loses_its_copies_and_a_second_header(self, tmp_path):
        tables = synthetic_games.tables(range(2), agents=4, sweeps=2, start=0)
        for name, rows in tables.items():
            written(tmp_path, f"{name}.csv", rows.to_csv(index=False) + rows[1:].to_csv(index=False))
        assert held(tmp_path, **WORDS) == held(tables, **WORDS)

    def test_the_published_forms_follow_the_same_rule(self, published, tmp_path):
        (log,) = published.glob("cau2025/*.jsonl")
        lines = log.read_text().splitlines(keepends=True)
        assert held(written(tmp_path, log.name, "".join(lines[:20] + lines[10:]))) == held(log)
        shifts = pd.read_csv(published / "brockers2025/processed/dolphin_mixtral_data.csv")
        rows = 2 * int(shifts["t"].max() + 1)
        with pytest.raises(InputError, match="repeat rows"):
            api.import_data(resumed(shifts[: 200 * rows], 50 * rows, 100 * rows))

    def test_tables_of_agents_lose_their_copies(self):
        table = pd.DataFrame({"node": list("abab"), "opinion": [1, 2, 1, 2]})
        assert start_opinions.read(table, None, Scale(7)).to_dict() == {"a": 1, "b": 2}
        assert len(traits.read(table, 9, None).rows) == 2

    def test_a_probe_that_failed_gives_way_to_its_second_try(self):
        table = clean("resume-dyads")
        assert held(pd.concat([table[:1].assign(opinion=None), table])) == held(table)

    @pytest.mark.parametrize(
        ("table", "options"), [(debates(named=False).drop(columns="sweep"), {}), (game().drop(columns="step"), WORDS)]
    )
    def test_a_repetition_that_nothing_explains_is_refused_until_the_rows_have_ids(self, table, options):
        twice = resumed(table, 10, 30)
        with pytest.raises(InputError, match=r"rows 30-49 repeat rows 10-29 in order.*column `id`"):
            api.import_data(twice, **options)
        assert api.import_data(twice.assign(id=twice.index), **options).attrs["observations"] == len(twice)

    def test_rows_that_were_held_again_with_other_outcomes_are_refused(self):
        for named in True, False:
            with pytest.raises(InputError, match="sweep 2 of the run DataFrame has 18 rows for 12 agents"):
                api.import_data(pd.concat([debates(0, named=named)[:30], debates(1, named=named)[24:]]))
        table = clean("resume-debates")
        with pytest.raises(InputError, match="the same debate_id, d0, and another outcome"):
            api.import_data(pd.concat([table[:1].assign(discussant_step=0), table]))
        table = clean("resume-dyads")
        with pytest.raises(InputError, match="row 1: opinion is '-2', but an earlier row, 0, has '1'"):
            api.import_data(pd.concat([table[:1].assign(opinion=1), table]))

    @pytest.mark.slow
    @settings(max_examples=5)
    @given(st.integers(0, 999))
    def test_rows_that_are_alike_by_right_all_stay(self, seed):
        rng = np.random.default_rng(seed)
        own, other = np.tile(np.indices((7, 7)).reshape(2, -1), 6)
        design = pd.DataFrame({"discussant_opinion": own, "opponent_opinion": other, "cell_id": 7 * own + other})
        design["discussant_step"] = np.sign(other - own) * (rng.random(len(own)) < 0.01)
        frozen = debates(seed, agents=4, sweeps=40, frozen=True).drop(columns="sweep")
        polarised = plain_runs.table(plain_runs.step_toward, [0, 6] * 10, 20, 2, seed=seed).drop(columns="sweep")
        for table in design, design.sort_values("cell_id").drop(columns="cell_id"), frozen, polarised:
            assert api.import_data(table, scale="0..6").attrs["observations"] == len(table)
        assert api.import_data(game(seed).drop(columns="step"), **WORDS).attrs["observations"] == 48


class TestSeveralSocieties:
    @pytest.mark.parametrize(
        ("make", "options"),
        [
            (game, WORDS),
            (lambda seed: game(seed).drop(columns="step"), WORDS),
            (lambda seed: game(seed).replace({"agent": "p", "partner": "p"}, "qr"[seed], regex=True), WORDS),
            (debates, {}),
            (lambda seed: debates(seed).drop(columns="sweep")[: 50 + seed], {}),
            (lambda seed: clean("qualtrics-headers").assign(opinion=1 + seed), FIVE),
            (lambda seed: clean("qualtrics-headers"), FIVE),
        ],
        ids=["steps", "no steps", "other names", "sweeps", "no sweeps", "opinions", "the same opinions"],
    )
    def test_a_column_of_any_name_that_tells_them_apart_is_named(self, make, options):
        table = pd.concat([make(seed).assign(run="s1", arm="xy"[seed]) for seed in (0, 1)]).sort_index(kind="stable")
        with pytest.raises(InputError, match=r"--column run=run\+arm"):
            api.import_data(table, **options)
        assert api.import_data(table, columns={"run": "run+arm"}, **options)["run"].values.tolist() == ["s1-x", "s1-y"]

    def test_discussions_that_share_a_name_are_told_apart_too(self):
        table = pd.concat([clean("resume-dyads").assign(lab=lab) for lab in "xy"])
        with pytest.raises(InputError, match=r"--column discussion=discussion\+lab"):
            api.import_data(table)
        assert api.import_data(table, columns={"discussion": "discussion+lab"}).sizes["discussion"] == 4

    def test_debates_without_names_are_refused_for_a_column_that_is_called_a_group(self):
        with pytest.raises(InputError, match="--column run=group_id"):
            api.import_data(debates(named=False).assign(group_id=lambda rows: rows.index % 2))

    def test_so_are_opinions_of_rooms_that_no_edges_keep_apart(self):
        with pytest.raises(InputError, match=r"--column run=run\+room"):
            api.import_data(clean("qualtrics-headers").assign(room=lambda rows: rows["agent"] < "c"), **FIVE)

    def test_outcomes_and_traits_are_no_societies(self):
        table = game().drop(columns="step")
        more = table.assign(success=table["opinion"] == table["partner_opinion"], group=table["agent"] < "p4")
        assert held(more, **WORDS) == held(table, **WORDS)


class TestTheStart:
    def society(self, **changes):
        tables = {name: pd.read_csv(CASES / f"start-then-round1/input/{name}.csv") for name in ("opinions", "agents")}
        return {name: changes.get(name, lambda rows: rows)(rows) for name, rows in tables.items()}

    def test_it_is_sweep_0(self):
        data = api.import_data(self.society(), **FIVE)
        assert data["shares"].values[0, 0].tolist() == [0.25, 0.25, 0.25, 0, 0.25]
        assert data.sizes["sweep"] == 3

    def test_edges_and_probabilities_keep_their_sweeps(self):
        chances = {f"p_{value}": 0.2 for value in range(1, 6)}
        tables = self.society(opinions=lambda rows: rows.assign(**chances))
        tables["edges"] = pd.DataFrame({"source": "a", "target": ["b", "c"], "sweep": [1, 2]})
        data = api.import_data(tables, **FIVE)
        assert Experiment.load(data).runs[0].ties["sweep"].tolist() == [1, 2]
        assert np.isnan(data["held_chances"].values[:, 0]).tolist() == [True] * 4 + [False] * 8

    @pytest.mark.parametrize("shift", [-1, 4])
    def test_a_first_sweep_that_cannot_follow_it_is_refused(self, shift):
        with pytest.raises(InputError, match="number the sweeps from 1"):
            api.import_data(self.society(opinions=lambda rows: rows.assign(sweep=rows["sweep"] + shift)), **FIVE)

    @pytest.mark.parametrize("name", ["start", "initial_opinion"])
    def test_one_among_the_opinions_is_not_passed_over(self, name):
        table = pd.merge(*self.society().values()).rename(columns={"start": name})
        if name != "start":
            with pytest.raises(InputError, match=f"--column start={name}"):
                api.import_data(table, **FIVE)
        data = api.import_data(table, columns={"start": name}, **FIVE)
        assert data["shares"].equals(api.import_data(self.society(), **FIVE)["shares"])


class TestTimesAmongEdges:
    PAIRS = ((1, 2), (2, 3), (3, 4), (4, 1), (1, 3))

    def listed(self, folder, form, header=""):
        lines = (form.format(i=i, j=j, t=t, late=20 * t) for t, (i, j) in enumerate(self.PAIRS, start=1))
        return written(folder, "edges.txt", "\n".join([header, *lines]).strip())

    @pytest.mark.parametrize(("case", "place"), [("contacts-t-i-j", "first"), ("edges-with-dates", "third")])
    def test_published_forms_are_refused(self, case, place):
        with pytest.raises(InputError, match=f"{place} column.*may hold times.*in a header"):
            api.to_networkx(CASES / case / "input.txt")

    @pytest.mark.parametrize(
        ("form", "header", "place"),
        [
            ("{t} {i} {j}", "", "first"),
            ("2016-10-1{t},n{i},n{j}", "", "first"),
            ("{late} {i} {j}", "V1 V2 V3", "first"),
            ("{late} {i} {j}", "when who whom", "first"),
            ("160000000{t} {i} 10{j}", "", "first"),
            ("{i} {late} {j}", "", "second"),
            ("{i} {j} {late}", "", "third"),
            ("{i} {j} 201{j}", "", "third"),
            ("{i} {j} 2016101{j}", "", "third"),
        ],
    )
    def test_a_column_that_may_hold_them_is_named(self, form, header, place, tmp_path):
        with pytest.raises(InputError, match=f"{place} column.*may hold times"):
            api.to_networkx(self.listed(tmp_path, form, header))

    @pytest.mark.parametrize(
        ("form", "header"),
        [
            ("{late} {i} {j}", "t i j"),
            ("{late} {i} {j}", "time source target"),
            ("2016-10-1{t},{i},{j},2", "Date,A,B,Weight"),
            ("{i} {j} {late}", "source target weight"),
            ("{i} {j} {{'weight': {late}}}", ""),
        ],
    )
    def test_a_header_settles_it(self, form, header, tmp_path):
        assert edges_in(self.listed(tmp_path, form, header)) == edges_in(CASES / "contacts-t-i-j" / "clean.txt")

    def test_weights_that_are_also_nodes_numbers_stay_weights(self, tmp_path):
        graph = nx.karate_club_graph()
        nx.write_weighted_edgelist(graph, tmp_path / "club.txt")
        assert api.to_networkx(tmp_path / "club.txt").size() == graph.size()

    def test_a_societys_dated_edges_are_not_joined_in_one_graph(self):
        edges = pd.DataFrame({"source": "a", "target": ["b", "c"], "day": [0, 1]})
        with pytest.raises(InputError, match="--column sweep=day"):
            api.import_data({"opinions": clean("qualtrics-headers"), "edges": edges}, **FIVE)


class TestSurveyHeaders:
    IDS = '"{""ImportId"":""a""}","{""ImportId"":""b""}"\n'

    @pytest.mark.parametrize("labels", ["Who are you?,What is your job?\n" + IDS, "Name,Job\n", "Response,Response\n"])
    def test_they_are_no_persona(self, labels, tmp_path, caplog):
        path = written(tmp_path, "people.csv", f"name,job\n{labels}ann,nurse\nbo,judge\n")
        assert traits.read(path, 50, None).personas["job"].tolist() == ["nurse", "judge"]
        assert "passed over" in caplog.text

    def test_they_are_no_edge_and_no_start_opinion(self, tmp_path):
        path = written(tmp_path, "edges.csv", f"source,target\nYou,Your friend\n{self.IDS}a,b\nb,c\n")
        assert edges_in(path) == [["a", "b"], ["b", "c"]]
        path = written(tmp_path, "start.csv", "node,opinion\nRespondent,How far do you agree\na,1\nb,2\n")
        assert start_opinions.read(path, None, Scale(7)).to_dict() == {"a": 1, "b": 2}

    def test_a_workbook_has_the_questions_alone(self, tmp_path):
        table = clean("resume-dyads")
        labels = pd.DataFrame([["Pair", "Wave", "Seat", "Agreement", "Issue"]], columns=table.columns)
        pd.concat([labels, table]).to_excel(tmp_path / "survey.xlsx", index=False)
        assert held(tmp_path / "survey.xlsx") == held(table)

    def test_a_row_of_units_or_totals_is_no_persona_but_namesakes_are_two(self, tmp_path):
        with pytest.raises(InputError, match="row 4: name is ''"):
            traits.read(written(tmp_path, "people.csv", "name,age\nann,30\nbo,40\n,70\n"), 50, None)
        assert len(traits.read(written(tmp_path, "people.csv", "name,age\nann,30\nann,40\n"), 50, None).rows) == 2

    def test_a_slip_in_the_first_row_is_not_taken_for_one(self, tmp_path):
        with pytest.raises(InputError, match="row 2: opinion is 'high'"):
            start_opinions.read(written(tmp_path, "start.csv", "node,opinion\na,high\nb,2\nc,3\n"), None, Scale(7))


class TestIdsAsFloats:
    def test_long_ids_beside_an_empty_cell_stay_apart(self, tmp_path):
        ends = {"source": [LONG, LONG + 1, LONG + 3], "target": [LONG + 1, LONG + 2, None]}
        pyarrow.parquet.write_table(pa.table(ends), tmp_path / "edges.parquet")
        for source in tmp_path / "edges.parquet", list(zip(*ends.values(), strict=True)):
            assert sorted(api.to_networkx(source)) == [str(LONG + more) for more in range(4)]

    @pytest.mark.parametrize("spelled", ["1e+05", "100000.0", "1.000000000000000000e+05", "1.0E5"])
    def test_an_exact_float_is_the_id_in_digits(self, spelled, tmp_path):
        path = written(tmp_path, "edges.csv", f"source,target\n{spelled},7\n8,100000\n")
        assert edges_in(path) == [["100000", "7"], ["100000", "8"]]

    def test_runs_and_agents_match_across_tables(self):
        opinions = pd.DataFrame({"run": "2e+05", "sweep": [0, 1], "agent": ["1e+05", "100000"], "opinion": 1})
        data = api.import_data({"opinions": opinions, "runs": pd.DataFrame({"run": [200000], "model": "m"})}, **FIVE)
        assert (data["run"].item(), data["person_name"].item()) == ("200000", "100000")

    @pytest.mark.parametrize("spelled", ["1.23457E+11", "1.2345678901234568e+18", "1.23457e+06", f"{LONG}.0"])
    def test_a_rounded_one_is_refused(self, spelled, tmp_path):
        with pytest.raises(InputError, match=r"row 3: source .*all its digits"):
            api.to_networkx(written(tmp_path, "edges.csv", f"source,target\n7,8\n{spelled},7\n"))

    def test_floats_that_cannot_be_exact_are_refused_in_any_form(self, tmp_path):
        edges = pd.DataFrame({"source": [LONG, LONG + 1], "target": [1, 2]})
        edges.to_excel(tmp_path / "edges.xlsx", index=False)
        edges.astype(float).to_parquet(tmp_path / "edges.parquet")
        narrow = edges.assign(source=[2**24 + 1, 2**24]).astype("float32")
        for source in *tmp_path.iterdir(), edges.astype(float), narrow:
            with pytest.raises(InputError, match="all its digits"):
                api.to_networkx(source)
        with pytest.raises(InputError, match=r"agent .*all its digits"):
            api.import_data(edges.assign(agent=edges["source"] * 1.0, sweep=0, opinion=1))

    def test_names_that_only_look_like_floats_stay(self):
        assert edges_in([("1e5", "12e34567"), ("3.10", "3.1")]) == [["12e34567", "1e5"], ["3.1", "3.10"]]


class TestPajek:
    TOP = '*Vertices 3\n1 "a"\n2 "b"\n3 "c"\n'

    @pytest.mark.parametrize(
        "text",
        [
            TOP + "*Edges\n1 2\n2 3\n*Partition kinds\n*Vertices 3\n1\n1\n2\n",
            "*Vector sizes\n*Vertices 3\n0.5\n2\n1\n\n*Network ours\n" + TOP + "*Arcs\n*Edges\n1 2 1 c Blue\n2 3\n",
            TOP + "*Edgeslist\n2 1 3\n",
            TOP + "*Matrix\n0 1.5 0\n1.5 0 1\n0 1 0\n*Cluster some\n1\n2\n",
            '*Vertices 3 2\n1 "a"\n2 "c"\n3 "b"\n*Matrix\n1\n1\n',
        ],
    )
    def test_only_the_network_is_read(self, text, tmp_path):
        graph = api.to_networkx(written(tmp_path, "g.paj", text))
        assert (len(graph), sorted(map(sorted, graph.edges))) == (3, [["a", "b"], ["b", "c"]])

    def test_vertices_that_share_a_label_go_by_their_numbers(self, tmp_path):
        path = written(tmp_path, "g.net", '*Vertices 4\n1 "Li"\n2 "Bo"\n3 "Li"\n4 O\'Hara\n*Edges\n1 2\n3 4\n')
        assert edges_in(path) == [["1", "2"], ["3", "4"]]

    @pytest.mark.parametrize(
        ("text", "cause"),
        [(TOP + "*Edges\n1 4\n", "none of its 3 vertices"), (2 * (TOP + "*Edges\n1 2\n"), "2 networks")],
    )
    def test_what_is_no_single_graph_is_refused(self, text, cause, tmp_path):
        with pytest.raises(InputError, match=cause):
            api.to_networkx(written(tmp_path, "g.net", text))


class TestFormulas:
    def workbook(self, path, stored="", **sheets):
        """`stored` is the XML of each formula's value, where a library would leave it empty."""
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        book.save(path)
        with zipfile.ZipFile(path) as archive:
            parts = {name: archive.read(name).decode().replace("<v />", "<v></v>") for name in archive.namelist()}
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in parts.items():
                archive.writestr(name, text.replace("<v></v>", f"<v>{stored}</v>"))
        return path

    OPINIONS = (("sweep", "agent", "opinion"), (0, "a", 1), (1, "a", "=C2+1"))

    @pytest.mark.parametrize("stored", ["", "0"])
    def test_one_without_its_value_is_refused_with_its_cell(self, stored, tmp_path):
        with pytest.raises(InputError, match="C3 has a formula whose value is not stored"):
            api.import_data(self.workbook(tmp_path / "x.xlsx", stored, data=self.OPINIONS))

    def test_so_is_one_in_a_graph_or_in_a_societys_second_sheet(self, tmp_path):
        with pytest.raises(InputError, match="C2 has a formula"):
            api.to_networkx(self.workbook(tmp_path / "x.xlsx", edges=[("source", "target", "weight"), (1, 2, "=1-1")]))
        path = self.workbook(tmp_path / "x.xlsx", opinions=self.OPINIONS[:2], agents=[("agent", "start"), ("a", "=1")])
        with pytest.raises(InputError, match=r"\[agents\]: the cell B2 has a formula"):
            api.import_data(path)

    def test_stored_values_are_read_and_other_sheets_do_not_matter(self, tmp_path):
        data = api.import_data(self.workbook(tmp_path / "x.xlsx", "2", data=self.OPINIONS))
        assert data["held_opinion"].values.tolist() == [1, 2]
        path = self.workbook(tmp_path / "x.xlsx", data=self.OPINIONS[:2], sums=[("=SUM(data!C:C)",)])
        assert api.import_data(path).attrs["observations"] == 1
