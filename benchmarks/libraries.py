"""Our own warm-up, and PSIS of the uneven units alone, beside the libraries' ways, each inside a whole job.

python benchmarks/libraries.py {nuts,psis} [DATA ...] [--seeds 2]

DATA is anything that `doxasim import` reads; without it, the packaged samples are used. Every job runs in a new
process, so that it pays for its own compiling, as a user's command does. Ratios are over what the package does now.
"""

import argparse
import logging
import multiprocessing
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from importlib import resources
from pathlib import Path
from types import ModuleType
from typing import NamedTuple
from unittest import mock

import blackjax
import jax
import numpy as np
from blackjax.adaptation.base import get_filter_adapt_info_fn
from scipy import special

from doxasim import api, machine
from doxasim.calibrate import nuts
from doxasim.laws.influence import comparison

SAMPLES = resources.files("doxasim") / "sample"
AS_RATIOS = {"CPU seconds", "wall seconds", "least ESS per CPU second", "gradients after warm-up"}


def blackjax_sample(log_density, centre, root, effort, seed):
    """Do what `nuts.sample` does with BlackJAX's warm-up, from the same starts and on as many threads."""
    starts = np.random.default_rng(seed).normal(0, 0.3, (effort.chains, len(centre)))
    metric = np.eye(len(centre)) if len(centre) <= 30 else np.ones(len(centre))
    # Under jit, the warm-up and the sampling share one trace of the density.
    standardised = jax.jit(lambda offset: log_density(centre + jax.numpy.dot(root, offset)))
    warmup = blackjax.window_adaptation(
        blackjax.nuts,
        standardised,
        is_mass_matrix_diagonal=metric.ndim == 1,
        initial_inverse_mass_matrix=metric,
        imm_shrinkage_to_previous=5,
        initial_step_size=0.1,
        target_acceptance_rate=effort.target_accept,
        adaptation_info_fn=get_filter_adapt_info_fn(),
    )

    def keep(state, info):
        stats = {
            "lp": state.logdensity,
            "energy": info.energy,
            "diverging": info.is_divergent,
            "n_steps": info.num_integration_steps,
        }
        return state.position, stats

    def chain(key, start):
        warmup_key, sampling_key = jax.random.split(key)
        (state, tuned), _ = warmup.run(warmup_key, start, effort.warmup)
        sampler = blackjax.nuts(standardised, **tuned)
        _, kept = blackjax.util.run_inference_algorithm(
            sampling_key, sampler, effort.draws, initial_state=state, transform=keep
        )
        return kept

    keys = jax.random.split(jax.random.key(seed), effort.chains)
    compiled = jax.jit(chain).lower(keys[0], starts[0]).compile()

    def run(key, start):
        with jax.enable_x64():
            return jax.device_get(compiled(key, start))

    with ThreadPoolExecutor(min(effort.chains, machine.cores())) as pool:
        chains = list(pool.map(run, keys, starts))
    offsets, stats = jax.tree.map(lambda *leaves: np.stack(leaves), *chains)
    return centre + np.dot(offsets, root.T), stats


def arviz_leave_one_out(log_likelihood):
    """Do what `comparison.leave_one_out` does but smooth every unit."""
    from arviz_stats.base import array_stats

    log_weights, k = array_stats.psislw(log_likelihood, axis=-1)
    return np.stack([special.logsumexp(log_weights + log_likelihood, axis=1), k])


def calibrate(data, seed):
    fit = api.calibrate(data, "influence" if api.load(data).attrs["kind"] == "dyads" else None, seed=seed)
    return {
        "least ESS": float(fit["summary"]["ess"].min()),
        "R-hat": float(fit["summary"]["r_hat"].max()),
        "divergences": fit.attrs["divergences"],
        "gradients after warm-up": int(fit["sample_stats"]["n_steps"].sum()),
    }


def compare(data, seed):
    """Score the full law alone, since each further variant repeats the same work."""
    table = api.compare(data, variants=["full"], seed=seed)
    return {"ELPD": float(table["elpd"].sel(left_out="rows").item())}


class Contest(NamedTuple):
    """A job, the samples to run it on, and the rivals to put in place of `module.attribute`."""

    job: Callable
    samples: list[str]
    module: ModuleType
    attribute: str
    rivals: dict[str, Callable]


CONTESTS = {
    "nuts": Contest(calibrate, ["debates.nc", "dyads.nc"], nuts, "sample", {"BlackJAX": blackjax_sample}),
    "psis": Contest(compare, ["dyads.nc"], comparison, "leave_one_out", {"ArviZ": arviz_leave_one_out}),
}


def measure(part, rival, data, seed):
    """Run one job and return its figures. With no rival, the package runs as it is."""
    logging.disable(logging.WARNING)
    contest = CONTESTS[part]
    implementation = contest.rivals[rival] if rival else getattr(contest.module, contest.attribute)
    with mock.patch.object(contest.module, contest.attribute, side_effect=implementation) as patched:
        cpu_start = time.process_time()
        wall_start = time.perf_counter()
        figures = contest.job(data, seed)
        figures["CPU seconds"] = time.process_time() - cpu_start
        figures["wall seconds"] = time.perf_counter() - wall_start
    if not patched.called:
        raise SystemExit(f"The job on {data} never called {part}.{contest.attribute}, so there is nothing to compare.")
    if "least ESS" in figures:
        figures["least ESS per CPU second"] = figures["least ESS"] / figures["CPU seconds"]
    return figures


def report(part, data, seeds):
    """Print each figure's mean over the seeds, its range, and for a rival its ratio to the package's."""
    runs = {rival: [] for rival in [None, *CONTESTS[part].rivals]}
    # Taking turns spreads a change in the machine's load over all of them.
    for seed in range(seeds):
        for rival in runs:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                runs[rival].append(process.submit(measure, part, rival, data, seed).result())

    for rival in runs:
        print(f"{part}, {data.name}: {rival or 'doxasim'}")
        for figure in runs[rival][0]:
            values = [run[figure] for run in runs[rival]]
            mean = statistics.mean(values)
            line = f"    {figure}: {mean:,.3f} ({min(values):,.3f} to {max(values):,.3f})"
            if rival and figure in AS_RATIOS:
                reference = statistics.mean(run[figure] for run in runs[None])
                line += f", {mean / reference:.2f} times doxasim's"
            print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=CONTESTS)
    parser.add_argument("data", nargs="*", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    options = parser.parse_args()

    samples = [SAMPLES / name for name in CONTESTS[options.part].samples]
    with tempfile.TemporaryDirectory() as folder:
        for source in options.data or samples:
            data = source
            if source.suffix != ".nc":
                data = Path(folder) / f"{source.stem}.nc"
                api.import_data(source, output=data)
            report(options.part, data, options.seeds)


if __name__ == "__main__":
    main()
