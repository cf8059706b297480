"""The situations to ask directly: those that a user writes out, or a seeded spread of them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from doxasim.errors import InputError, require_count
from doxasim.llm.answering.situations import Feed, Round, Situation, Terms
from doxasim.protocols import Protocol
from doxasim.scales.scale import Scale

_NO_PAST = "none"
_MOST_NEIGHBOURS = 10**6
# So that one list of sizes reaches from an agent with one neighbour to a hub.
SIZES = (1, 2, 3, 3, 4, 4, 5, 6, 8, 12, 20, 50)


def written(text: str, protocol: Protocol, terms: Terms) -> Situation:
    """A game's is "SAID/HEARD,...", and a view's "OWN,...:COUNT,...". The oldest of an agent's past comes first."""
    scale, what = terms.scale, f"An opinion of the situation {text[:60]!r}"
    if protocol.is_game:
        pairs = [] if text.strip().lower() == _NO_PAST else [part.split("/") for part in text.split(",")]
        if len(pairs) > terms.memory or any(len(pair) != 2 for pair in pairs):
            example = f"{scale.labels[0]}/{scale.labels[1]}"
            raise InputError(
                f"A game's situation is up to {terms.memory} meetings as SAID/HEARD, such as {example},{example}, or "
                f"{_NO_PAST}. It cannot be {text[:60]!r}."
            )
        return Round(0, tuple((scale.index_of(said, what), scale.index_of(heard, what)) for said, heard in pairs))
    past, _, listed = text.rpartition(":")
    own, counts = past.split(","), [count.strip() for count in listed.split(",")]
    if not past or len(own) > max(terms.memory, 1) or len(counts) != scale.size or not all(map(str.isdecimal, counts)):
        raise InputError(
            f"A view's situation is the agent's opinion, after as many earlier ones as --memory allows, and then how "
            f"many neighbours hold each of {scale}, such as {scale.labels[0]}:{','.join('2' * scale.size)}. It "
            f"cannot be {text[:60]!r}."
        )
    heard = tuple(require_count("A count of neighbours", int(count), 0, _MOST_NEIGHBOURS) for count in counts)
    return Feed(0, tuple(scale.index_of(opinion, what) for opinion in own), heard)


def name_of(situation: Situation, scale: Scale) -> str:
    """Its persona's number and then the situation as `written` reads it, with words counted from 0."""
    if isinstance(situation, Round):
        met = ",".join(f"{scale.low + said}/{scale.low + heard}" for said, heard in situation.met)
        return f"{situation.persona}|{met or _NO_PAST}"
    own = ",".join(str(scale.low + opinion) for opinion in situation.own)
    return f"{situation.persona}|{own}:{','.join(map(str, situation.heard))}"


def named(name: str, protocol: Protocol, terms: Terms) -> Situation:
    persona, text = name.split("|")
    by_value = terms._replace(scale=replace(terms.scale, words=()))
    return written(text, protocol, by_value)._replace(persona=int(persona))


def spread(number: int, protocol: Protocol, terms: Terms, seed: int, sizes: Sequence[int] = SIZES) -> list[Situation]:
    """From pasts and neighbourhoods that are all of one opinion to evenly mixed ones. More only add to fewer."""
    size, chosen = terms.scale.size, list[Situation]()
    for index in range(number):
        rng = np.random.default_rng([seed, index])
        shares = rng.dirichlet(np.full(size, rng.choice([0.2, 0.6, 2.0])))
        if protocol.is_game:
            length = index if index < terms.memory else min(terms.memory, int(rng.integers(1, 2 * terms.memory + 1)))
            met = rng.choice(size, (length, 2), p=shares).tolist()
            chosen.append(Round(0, tuple(map(tuple, met))))
        else:
            own = [index % size]
            for _ in range(rng.integers(max(terms.memory, 1))):
                own.insert(0, own[0] if rng.random() < 0.5 else int(rng.integers(size)))
            heard = rng.multinomial(sizes[index // size % len(sizes)], shares).tolist()
            chosen.append(Feed(int(rng.integers(terms.personas.size)), tuple(own), tuple(heard)))
    return list(dict.fromkeys(chosen))


def for_each_persona(chosen: Sequence[Situation], terms: Terms) -> list[Situation]:
    return [one._replace(persona=persona) for one in chosen for persona in range(terms.personas.size)]
