"""How an agent answers a question: first alone, and then after hearing others. `docs/laws.md` gives the formula.

Answers are *slots*, of which 0 is the right one. In every array the slot comes first, and any other axes broadcast.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

# JAX remembers the type that it gave a constant, so these have one that is the same in any precision.
EASE = np.linspace(-6, 6, 21, dtype=np.float32)
"""The logits of a right first answer that a question may have."""
ALLURE = np.array([0, 0.4, 0.7, 0.92, 0.995], np.float32)
"""The shares of the wrong answers that may go to one of them, the *lure*, beyond an even split."""
LURES = 4
"""The lure is one of a question's three commonest wrong answers, or else stands for all the others as its last slot."""
KINDS = np.indices((len(EASE), len(ALLURE), LURES), np.int32).reshape(3, -1)
"""Every kind of question, as its ease, allure and lure."""
_BUMPS = np.exp(-(((EASE - np.linspace(-5.25, 5.25, 8)[:, None]) / 1.5) ** 2) / 2).astype(np.float32)
NEVER = -1e4

HABITS = ("ability", "holds_out", "conforms", "finds_right")
"""The numbers that differ by an agent's model and other traits."""
PRIORS = {
    "knows": (0.5, 0.7),
    "holds_out": (0.0, 3.0),
    "holds_out_later": (0.0, 0.7),
    "holds_out_if_backed": (0.0, 1.5),
    "holds_out_if_right": (0.0, 1.0),
    "conforms": (0.0, 3.0),
    "conforms_by_size": (0.0, 0.2),
    "copies": (0.0, 1.0),
    "heeds_one_voice": (0.0, 2.0),
    "needs_a_holder": (0.0, 2.0),
    "follows_leader": (0.0, 0.7),
    "follows_vote": (0.0, 0.7),
    "finds_right": (0.0, 1.0),
    "right_persuades": (0.0, 1.5),
    "right_voice_persuades": (0.0, 0.7),
    "usual_ease": (0.0, 2.5),
    "log_spread_of_ease": (0.6, 0.6),
    "allure_if_easy": (0.0, 0.4),
}
"""The mean and the standard deviation of each number's normal prior."""


class Params(NamedTuple):
    """One draw of the law, or several along leading axes."""

    usual: dict[str, Any]
    """The numbers of `PRIORS`."""
    shape: Any
    """How the ease of questions departs from a normal distribution."""
    allure: Any
    """The logit of each of `ALLURE`."""
    effects: Any
    """(level of a trait, habit)"""


def log_prior_of_kinds(params: Params, wrong: Array | NDArray) -> Array:
    """Return the log-probability by (question, kind) that questions with so many wrong answers are of each kind."""
    usual = params.usual
    ease = -(((EASE - usual["usual_ease"]) / jnp.exp(usual["log_spread_of_ease"])) ** 2) / 2 + params.shape @ _BUMPS
    allure = jax.nn.log_softmax(params.allure + usual["allure_if_easy"] * np.outer(EASE, ALLURE))
    lures = jnp.where(
        np.arange(LURES) < LURES - 1, np.arange(LURES) < wrong[:, None], (wrong[:, None] - LURES + 1).clip(0)
    )
    both = (jax.nn.log_softmax(ease)[:, None] + allure)[KINDS[0], KINDS[1]]
    return both + jnp.where(lures > 0, jnp.log(lures.clip(1) / wrong[:, None]), NEVER)[:, KINDS[2]]


def lure_slot(lure: Any, wrong: Any) -> Any:
    return jnp.where(lure < LURES - 1, jnp.minimum(1 + lure, wrong), wrong)


def knowledge(ease: Any, allure: Any, lure: Any, wrong: Any, slots: int) -> Array:
    """Return the logits by (slot, question) of a first answer. `lure` is a slot, and none lies past `wrong`."""
    slot = np.arange(slots)[:, None]
    return jnp.where(slot == 0, ease, jnp.log((1 - allure) / wrong + allure * (slot == lure)))


def influence(usual: dict[str, Any], habits: Any, own: Any, heard: Any, is_later: Any, fitted_voices: Any) -> Array:
    """Return what an agent's own answer and those that it hears add to each slot's logit.

    `own` marks its slot, `heard` counts the others' answers, and `habits` has its departure in each of `HABITS`.
    """
    voices, is_right = heard.sum(axis=0), (np.arange(len(heard)) == 0).reshape(-1, *[1] * (heard.ndim - 1))
    shares, voiced = heard / jnp.maximum(voices, 1e-6), heard > 0
    ability, holds_out, conforms, finds_right = habits
    stretch = (jnp.maximum(voices, 1) / fitted_voices) ** usual["conforms_by_size"]
    staying = usual["holds_out"] + holds_out + usual["holds_out_later"] * is_later
    staying = staying + usual["holds_out_if_backed"] * shares + usual["holds_out_if_right"] * is_right
    right = usual["finds_right"] + finds_right + usual["knows"] * ability
    right = right + usual["right_persuades"] * shares + usual["right_voice_persuades"] * voiced
    following = stretch * (usual["conforms"] + conforms) * shares + usual["copies"] * jnp.log(shares + ~voiced)
    following += usual["heeds_one_voice"] * voiced + usual["needs_a_holder"] * (voiced | own)
    following += usual["follows_leader"] * _leads(heard) + usual["follows_vote"] * _leads(heard + own)
    return own * staying + is_right * right + following


def _leads(counts: Any) -> Array:
    """Give 1 to the slot with the most answers, shared out if there are several."""
    is_most = (counts == counts.max(axis=0)) & (counts > 0)
    return is_most / jnp.maximum(is_most.sum(axis=0), 1)


def vote(counts: Any) -> Any:
    """Return the chance that the commonest answer is the right one, if a tie is broken at random."""
    is_most = counts >= counts.max(axis=0) - 1e-9
    return is_most[0] / is_most.sum(axis=0)
