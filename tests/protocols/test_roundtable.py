"""The roundtable is one value of `Protocol`, and every stage works for it."""

import json
import re

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from llm.faulty_server import completion, question

from doxasim import api, protocols
from doxasim.protocols import ROUNDTABLE

FOLLOWING = 0.6


def follows_the_last_speaker(request):
    text = question(request)
    own, heard = re.findall(r"so far: (\d)", text)[-1], re.findall(r"answers: (\d)", text)
    chances = dict.fromkeys("123", 0.01)
    chances[own] += 0.97 * (1 - FOLLOWING)
    chances[(heard or [own])[-1]] += 0.97 * FOLLOWING
    return completion("", chances)


@pytest.mark.slow
def test_it_collects_imports_fits_simulates_validates_and_reports(server, tmp_path):
    server.respond = follows_the_last_speaker
    model = api.LLM("stand-in", "openai", base_url=server.url, check=False)
    society = {"agents": 12, "scale": "1..3", "start": [1, 1, 1], "sweeps": 3, "repeats": 6}
    api.collect_network(model, tmp_path, protocol="roundtable", **society)

    rows = [json.loads(line) for line in (tmp_path / "transcripts.jsonl").read_text().splitlines()]
    assert len(rows) == 12 * 3 * 6
    api.table(tmp_path / "data.nc", "meetings", output=tmp_path / "rounds.csv")
    table = pd.read_csv(tmp_path / "rounds.csv")[["run", "sweep", *ROUNDTABLE.roles, *ROUNDTABLE.columns]]
    table.to_csv(tmp_path / "rounds.csv", index=False)
    data = api.import_data(tmp_path / "rounds.csv", scale="1..3")
    assert data.attrs["protocol"] == "roundtable"

    def logits(params, view):
        last = {"first": view.own, "second": view.others[0], "third": view.others[1]}[view.role]
        chances = params["follows"] * (view.options == last) + (1 - params["follows"]) * (view.options == view.own)
        return jnp.log(0.97 * chances + 0.01)

    law = api.AgentLaw("last speaker", {"follows": "Beta(1, 1)"}, logits)
    fit = api.calibrate(data, law, holdout=0.5, chains=2, warmup=100, draws=100)
    assert float(fit["posterior"]["follows"].mean()) == pytest.approx(FOLLOWING, abs=0.12)

    # Copying keeps the mean opinion, and the noise takes it toward the middle.
    run = api.simulate(fit, agents=2000, start=[3, 0, 1], sweeps=2, draws=20)
    assert float(run["mean_opinion"][:, -1].mean()) == pytest.approx(2 - 0.5 * 0.97**6, abs=0.05)
    validation = api.validate(fit, data, draws=40)
    assert validation.sizes["run"] == 3
    assert np.isfinite(validation.attrs["agent_crps"])
    page = api.report([data, fit, run, validation], output=tmp_path / "report.html").read_text()
    assert "roundtable" in page


def test_a_stored_protocol_of_a_user_keeps_its_roles_though_it_has_this_name():
    stored = protocols.attributes(api.Protocol("mine", ["chair", "guest"])) | {"protocol": "roundtable"}
    assert protocols.from_result(xr.Dataset(attrs=stored)).roles == ("chair", "guest")
    assert protocols.from_result(xr.Dataset(attrs=protocols.attributes(ROUNDTABLE))) is ROUNDTABLE
