"""The NumPy files of Brockers et al.: a folder for each topic and framing, and each model's topic priors."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.protocols import DYAD
from doxasim.records.answers import Probes
from doxasim.records.dyads import FRAMINGS, LEVEL_KEYS, TopicPrior
from doxasim.records.experiments import Run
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
