"""How habits are pooled. A *factor* is the topic, a trait, a trait within a topic, or the run.

An agent's habits are the usual ones, plus an effect for its *level* of each factor. The effects of a factor share
one spread for each habit, which is also the prior of a level that was never fitted.
"""

import json

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.calibrate.personas import CONDITION

TOPIC, RUN = f"{CONDITION}topic", f"{CONDITION}run"
Factor = tuple[str, ...]


def candidates(agents: pd.DataFrame) -> list[Factor]:
    """List the possible factors, the coarsest first. `agents` has the columns `TOPIC`, `RUN` and the traits."""
    traits = [str(name) for name in agents if name not in (TOPIC, RUN)]
    factors: list[Factor] = [(TOPIC,), *((trait,) for trait in traits)]
    if agents[RUN].nunique() > agents[TOPIC].nunique():
        factors.append((RUN,))
    if agents[TOPIC].nunique() > 1:
        factors += [(trait, TOPIC) for trait in traits]
    return factors


def levels(agents: pd.DataFrame, factor: Factor) -> NDArray:
    """Return each row's level of this factor as text. It is empty where the row lacks one of the factor's traits."""
    columns = [agents[name].to_numpy() if name in agents else np.full(len(agents), "") for name in factor]
    of_traits = [column for name, column in zip(factor, columns, strict=True) if name not in (TOPIC, RUN)]
    lacking = np.any([column == "" for column in of_traits], axis=0)
    return np.where(lacking, "", [json.dumps([factor, row]) for row in zip(*columns, strict=True)])


def factor_of(level: str) -> Factor:
    return tuple(json.loads(level)[0])


def opening_lean(shares: NDArray) -> NDArray:
    """Centre a society's starting shares on their mean, as a predictor of where its topic pulls agents."""
    return shares - shares.sum(axis=-1, keepdims=True) / max(shares.shape[-1], 1)
