"""Forecasts of a million players beside their truth, for 24 complete tables of four large models' answers in a game.

python benchmarks/tables.py PUBLISHED collect    an exact society of a million, through a stand-in server
python benchmarks/tables.py PUBLISHED loop       the loop, with 300 calls for each table
python benchmarks/tables.py PUBLISHED plan       that loop's width, as planned from a pilot of 100 calls
python benchmarks/tables.py PUBLISHED runs       the memory law, on the words of 12 runs of 24 agents

A number after the part takes only every so many tables. The server answers from a table, so it has that model's real
behaviour. The truth is an infinite, fully mixed society that starts without memories.
"""

import json
import logging
import math
import re
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pandas as pd
import processes

SWEEPS, MEMORY, STEPS, PILOT = 20, 5, 400, 100
STUDY = """
[model]
model = "table"
backend = "openai"
base_url = "{url}"
[question]
protocol = "game"
choices = "M,Q"
agents = 1e6
sweeps = 10
outcome = "final_share"
opinion = "M"
[loop]
calls = 300
"""


def tables(published, every):
    rows = pd.read_csv(Path(published) / "flint2025" / "tables.csv", keep_default_na=False)
    for (model, pair), own in list(rows.groupby(["model", "pair"]))[::every]:
        pasts = [tuple(re.findall(r"(\w)/(\w)", past)) for past in own["past"]]
        yield f"{model} {pair}", dict(zip(pasts, own["p_M"], strict=True))


def truth(table):
    """M's share of the words in each sweep, by small steps of the share of agents with each memory."""
    number, chance = {past: place for place, past in enumerate(table)}, np.array(list(table.values()))
    later = np.array([[number[(*past, (said, heard))[-MEMORY:]] for said in "MQ" for heard in "MQ"] for past in table])
    shares, said = np.eye(len(table))[number[()]], []
    for _ in range(SWEEPS * STEPS):
        said.append(heard := shares @ chance)
        flows = np.einsum("m,sm,h->msh", shares, [chance, 1 - chance], [heard, 1 - heard])
        shares = shares + 2 / STEPS * (np.bincount(later.ravel(), flows.ravel(), len(table)) - shares)
    return np.reshape(said, (SWEEPS, STEPS)).mean(axis=1)


@contextmanager
def serving(table):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            past = re.findall(r"you chose (\w) and your partner chose (\w)", json.dumps(request["messages"]))
            chances = {"M": table[tuple(past)], "Q": 1 - table[tuple(past)]}
            top = [{"token": word, "logprob": math.log(max(chance, 1e-12))} for word, chance in chances.items()]
            choice = {"message": {"content": "M"}, "logprobs": {"content": [{"top_logprobs": top}]}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice | {"finish_reason": "stop"}]}).encode())

        def log_message(self, *_):
            pass

    ThreadingHTTPServer.request_queue_size = 128
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def forecast(fit):
    """M's share by (draw, sweep) among a million agents."""
    from doxasim import api

    return api.simulate(fit, agents=10**6, sweeps=SWEEPS, draws=32)["shares"].sel(opinion="M").values[:, 1:]


def collect(table, folder):
    with serving(table) as url:
        command = f"collect game --model table --backend openai --base-url {url} --choices M,Q --agents 1e6 --json"
        done = processes.doxasim(*command.split(), "--sweeps", SWEEPS, "-o", folder)
    told, megabytes = json.loads(done.output), sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    error = abs(told["final_shares"][0] - truth(table)[-1])
    return {"error": error, "calls": told["calls"], "s": done.seconds, "GB": done.gigabytes, "MB of files": megabytes}


def loop(table, folder):
    with serving(table) as url:
        (folder / "loop.toml").write_text(STUDY.format(url=url))
        done = processes.doxasim("loop", folder / "loop.toml", "--json", "-o", folder / "loop")
    told, real = json.loads(done.output), truth(table)
    return {
        "error": np.abs(forecast(folder / "loop" / "fit.nc").mean(axis=0) - real).mean(),
        "holds": told["low"] <= real[9] <= told["high"],
        "width": told["high"] - told["low"],
        "passes": told["verdict"] == "passes",
        "calls": told["calls"],
        "s": done.seconds,
    }


def plan(table, folder):
    from doxasim import api

    with serving(table) as url:
        for name, calls in ("pilot", PILOT), ("loop", 300):
            (folder / f"{name}.toml").write_text(STUDY.format(url=url).replace("300", str(calls)))
        api.loop(folder / "pilot.toml", output=folder / "pilot")
        planned = api.loop(folder / "loop.toml", dry_run=True, output=folder / "pilot").attrs["width"]
        real = api.loop(folder / "loop.toml", output=folder / "loop").isel(round=-1)
    real = (real["high"] - real["low"]).item()
    # No run of a million can show a share to better than one word in it.
    ratio = (planned + 1e-6) / (real + 1e-6)
    return {"planned": planned, "real": real, "ratio": ratio, "factor": max(ratio, 1 / ratio)}


def runs(table, folder, runs=12, agents=24):
    from doxasim import api

    rng, rows = np.random.default_rng(0), []
    for run in range(runs):
        pasts = [()] * agents
        for step in range(agents * SWEEPS):
            pair = rng.choice(agents, 2, replace=False)
            said = tuple("MQ"[int(rng.random() >= table[pasts[agent]])] for agent in pair)
            for agent, met in zip(pair, (said, said[::-1]), strict=True):
                pasts[agent] = (*pasts[agent], met)[-MEMORY:]
            rows.append((run, step, *pair, *said, MEMORY))
    columns = ["run", "step", "agent", "partner", "opinion", "partner_opinion", "memory"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "meetings.csv", index=False)
    draws, real = forecast(api.calibrate(api.import_data(folder / "meetings.csv", choices="M,Q"))), truth(table)
    apart = np.abs(draws[:, None] - draws).sum(axis=(0, 1)) / (len(draws) * (len(draws) - 1))
    low, high = np.quantile(draws, [0.05, 0.95], axis=0, method="weibull")
    # No run of a million can show a share to better than one word in it.
    holds = (low - 1e-6 <= real) & (real <= high + 1e-6)
    return {
        "CRPS": (np.abs(draws - real).mean(axis=0) - apart / 2).mean(),
        "holds": holds.mean(),
        "width": (high - low).mean(),
    }


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    part, found = {one.__name__: one for one in (collect, loop, plan, runs)}[sys.argv[2]], {}
    for name, table in tables(sys.argv[1], int(sys.argv[3]) if sys.argv[3:] else 1):
        with tempfile.TemporaryDirectory() as scratch:
            found[name] = part(table, Path(scratch))
        print(name, {key: round(float(value), 4) for key, value in found[name].items()}, flush=True)
    print(pd.DataFrame(found).T.astype(float).agg(["mean", "median", "max"]).round(4))
