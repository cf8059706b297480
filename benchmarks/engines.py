"""Checks JAX on this machine's devices against the compiled loops, and prints the rates of both. `make gpu` runs it.

python benchmarks/engines.py [AGENTS [DRAWS]]

It fails if any number differs. The rates include making the networks, and leave out compiling.
"""

import logging
import sys
import time

import jax

from doxasim import api

SWEEPS = 10
VIEWS = "doxasim/sample/view-audit.nc"


def cases():
    def events(opinion):
        return {"events": [f"sweep=1 commit=0.05 opinion={opinion}", f"sweep=2 broadcast=0.1 opinion={opinion}"]}

    voter = api.calibrate(VIEWS, "voter", where={"wording": "poll"}, chains=2)
    yield "debates", "llama3.1", {}, events(0)
    yield "games", "llama3.1-70b", {"start": [1, 0]}, events("Q")
    yield "views", voter, {}, events(1)


def forecast(fit, engine, **options):
    start = time.perf_counter()
    run = api.simulate(fit, homophily=0.75, engine=engine, **options)
    return run, time.perf_counter() - start


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    devices = jax.local_devices()
    usual = [10**6, 64 if devices[0].platform == "cpu" else 1024]
    agents, draws = [int(float(given)) for given in sys.argv[1:]] + usual[len(sys.argv) - 1 :]
    print(f"JAX has {', '.join(device.device_kind for device in devices)}. {draws:,} draws of {agents:,} agents.")
    if devices[0].platform == "cpu":
        print('It found no GPU. For an NVIDIA card, install ".[cuda]".')
    print("| case | compiled loops, million meetings a second | JAX | the same numbers |")
    differs = False
    for name, fit, options, events in cases():
        runs, rates, size = [], [], {"agents": agents, "draws": draws, **options}
        for engine in "cpu", "jax":
            forecast(fit, engine, sweeps=1, **size)
            run, seconds = forecast(fit, engine, sweeps=SWEEPS, **size)
            runs.append([run, forecast(fit, engine, sweeps=4, **size | {"agents": 10**5, "draws": 32}, **events)[0]])
            rates.append(f"{agents * draws * SWEEPS / seconds / 1e6:,.0f}")
        same = all(compiled.equals(in_jax) for compiled, in_jax in zip(*runs, strict=True))
        print(f"| {name} | {' | '.join(rates)} | {'yes' if same else 'NO'} |", flush=True)
        differs |= not same
    sys.exit(differs)
