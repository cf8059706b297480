"""The files of Brockers et al.

Their raw data are NumPy files: a folder for each topic and framing, and each model's topic priors. Their processed
CSVs have one row for each opinion shift, with a discussion's rows together.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import columns, copies, tables
from doxasim.importers.columns import Layout
from doxasim.importers.options import Options
from doxasim.protocols import DYAD
from doxasim.records.answers import Probes
from doxasim.records.dyads import FRAMINGS, LEVEL_KEYS, TopicPrior
from doxasim.records.run import Run
from doxasim.scales.scale import DYAD_SCALE

FILES = ("all_R.npy", "all_probs.npy")
TOPICS = ("climate_change", "ai_dangers", "wealth_distribution")
PRIOR_FILES = {
    "dolphin_mixtral": "priors_dm.npy",
    "gpt_4o_mini": "priors_gpt.npy",
    "mixtral_8x7b": "priors_mixtral.npy",
}
# The files hold answers from 1 to 5.
_MIDDLE = 3
_END = 2
_FAILED = -1
COLUMNS = ("dx", "x_i", "h_i", "delta", "t", "is_initiator")
_TOPIC_COLUMNS = dict(zip(("is_climate", "is_ai", "is_gwd"), TOPICS, strict=True))
# The partner's columns repeat what its own row says.
_OF_PARTNER = ("x_j", "h_j", "init_x_j")
LAYOUT = Layout(None, (*COLUMNS, *_TOPIC_COLUMNS, "init_x_i", *_OF_PARTNER), dispensable=_OF_PARTNER)
_ROUNDING = 1e-3


def read_folder(folder: Path) -> list[Run]:
    """Read the discussions of one topic and framing."""
    summaries = _load(folder / FILES[0], (25, "repeats", "rounds + 1", 2, 2, 3))
    listed = _load(folder / FILES[1], (*summaries.shape[:-1], 5, 2))
    mean, entropy = summaries[..., 0, 0], summaries[..., 0, 2]
    failed = (mean == _FAILED) | np.isnan(mean)
    if (off_scale := ~failed & (np.abs(mean - _MIDDLE) > _END + 1e-6)).any():
        raise InputError(f"{folder / FILES[0]} holds the mean answer {mean[off_scale][0]}, which is not from 1 to 5.")
    opinion, entropy = (np.where(failed, np.nan, x) for x in (np.clip(mean - _MIDDLE, -_END, _END), entropy))
    answers = np.where(failed[..., None], np.nan, _by_answer(listed[..., 0, :, :]))
    folder = folder.resolve()
    shared = {
        "model": folder.parent.name,
        "topic": folder.name.removesuffix("_rev"),
        "framing": "negated" if folder.name.endswith("_rev") else "plain",
    }
    runs = []
    for cell in np.ndindex(mean.shape[:2]):
        levels = dict(zip(LEVEL_KEYS, DYAD_SCALE.values[list(divmod(cell[0], 5))].tolist(), strict=True))
        probes = Probes(opinion[cell], entropy[cell], answers[cell])
        runs.append(Run("", DYAD, DYAD_SCALE, shared | levels | {"repeat": cell[1]}, probes=probes))
    return runs


def read_priors(path: Path) -> list[TopicPrior]:
    """Read one model's answers without a persona, for each framing and topic."""
    answers = _by_answer(_load(path, (len(FRAMINGS) * len(TOPICS), 5, 2))).reshape(len(FRAMINGS), len(TOPICS), -1)
    model = {name: model for model, name in PRIOR_FILES.items()}.get(path.name, "")
    return [
        TopicPrior(model, topic, framing, row)
        for framing, rows in zip(FRAMINGS, answers, strict=True)
        for topic, row in zip(TOPICS, rows, strict=True)
    ]


def _by_answer(listed: NDArray) -> NDArray:
    """Sum by answer the rows of (probability, answer), which come in any order and may name one answer twice."""
    sums = (listed[..., :1] * (listed[..., 1:] == DYAD_SCALE.values + _MIDDLE)).sum(axis=-2)
    return sums / np.where(sums.any(axis=-1), sums.sum(axis=-1), np.nan)[..., None]


def _load(path: Path, shape: tuple[int | str, ...]) -> NDArray:
    """Load an array of this shape, in which a name stands for any length."""
    if not path.is_file():
        raise InputError(f"{path.parent} lacks {path.name}. A topic's folder needs {' and '.join(FILES)}.")
    try:
        array = np.load(path, allow_pickle=False).astype(float)
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path} is not a whole NumPy array of numbers.") from error
    if array.ndim != len(shape) or not all(
        have == want or (isinstance(want, str) and have) for have, want in zip(array.shape, shape, strict=True)
    ):
        raise InputError(f"{path} has the shape {array.shape}, but must have ({', '.join(map(str, shape))}).")
    return array


def read_shifts(path: Path, table: pd.DataFrame, options: Options) -> list[Run]:
    """Read the discussions of a processed CSV, which has a row for each agent's shift of opinion in each round."""
    columns.account_for(path, table, LAYOUT, options)
    tables.require_columns(path, table, COLUMNS)
    before = tables.numbers(path, table["x_i"], -_END - _ROUNDING, _END + _ROUNDING, "an opinion from -2 to 2")
    after = before + tables.as_numbers(table["dx"])
    tables.refuse_rows(path, table["dx"], ~(after.abs() <= _END + _ROUNDING), "a shift that ends from -2 to 2")
    entropy = tables.numbers(path, table["h_i"], -_ROUNDING, np.log(5) + _ROUNDING, "an entropy in nats, up to 1.61")
    framing = tables.as_numbers(table["delta"])
    tables.refuse_rows(path, table["delta"], framing.abs() != 1, "1 or -1")
    rounds = _rounds(path, table)

    def by_discussion(column: pd.Series) -> np.ndarray:
        return column.to_numpy().reshape(-1, rounds, 2)

    starts, ends = by_discussion(before), by_discussion(after)
    jumps = np.pad(np.abs(starts[:, 1:] - ends[:, :-1]) > _ROUNDING, ((0, 0), (1, 0), (0, 0)))
    tables.refuse_rows(path, table["x_i"], pd.Series(jumps.ravel(), table.index), "the round before's x_i + dx")
    opinions = np.clip(np.concatenate([starts, ends[:, -1:]], axis=1), -_END, _END)
    entropies = np.pad(by_discussion(entropy), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    stated = pd.DataFrame({"framing": np.where(by_discussion(framing)[:, 0, 0] > 0, "plain", "negated")})
    stated["topic"] = by_discussion(_topics(path, table))[:, 0, 0]
    stated["model"] = next((model for model in PRIOR_FILES if path.stem == f"{model}_data"), None)
    if "init_x_i" in table:
        levels = tables.whole_numbers(path, table["init_x_i"], (-_END, _END), "a level from -2 to 2")
        stated[list(LEVEL_KEYS)] = by_discussion(levels)[:, 0]
    # Each discussion stands for one meeting, which goes by the number of its first row.
    whole = pd.util.hash_pandas_object(pd.DataFrame(opinions.reshape(len(stated), -1)), index=False).to_numpy()
    cell = pd.util.hash_pandas_object(stated, index=False).to_numpy()
    others = table.drop(columns=LAYOUT.known, errors="ignore").iloc[:: 2 * rounds]
    same = np.zeros(len(stated), int)
    meetings = copies.Meetings(same, same, cell, cell, copies.hashed(cell, whole))
    kept = ~copies.among_meetings(path, others, meetings)
    options.notices.extend(copies.dropped(path, table.index[~kept.repeat(2 * rounds)]))
    listed = zip(stated[kept].to_dict("records"), map(Probes, opinions[kept], entropies[kept]), strict=True)
    return [Run("", DYAD, DYAD_SCALE, own, probes=probes) for own, probes in listed]


def _rounds(path: Path, table: pd.DataFrame) -> int:
    """Return the number of rounds that every discussion has, refusing rows that are out of order."""
    t = tables.whole_numbers(path, table["t"], (0, 10**4), "a round, counted from 0")
    rounds, position = t.max() + 1, np.arange(len(table))
    order = "in order: each discussion lists its rounds from 0, the initiator's row first"
    tables.refuse_rows(path, table["t"], t != position // 2 % rounds, order)
    tables.refuse_rows(path, table["is_initiator"], tables.as_numbers(table["is_initiator"]) != 1 - position % 2, order)
    if len(table) % (2 * rounds):
        raise InputError(f"{path} ends in the middle of a discussion; each needs {2 * rounds} rows.")
    return rounds


def _topics(path: Path, table: pd.DataFrame) -> pd.Series:
    """Return the topic whose column is 1. Other columns may hold anything, as one published file's do."""
    marked = pd.DataFrame(
        {topic: tables.as_numbers(table[name]) == 1 for name, topic in _TOPIC_COLUMNS.items() if name in table},
        index=table.index,
    )
    if not marked.any(axis=None):
        return pd.Series(None, table.index, dtype=object)
    if (unclear := marked.sum(axis=1) != 1).any():
        raise InputError(f"{path}, row {unclear.idxmax()}: exactly one of {', '.join(_TOPIC_COLUMNS)} must be 1.")
    return marked.idxmax(axis=1)
