import numpy as np
import pytest
import synthetic

from doxasim.laws.transition.dynamics import Stepping
from doxasim.loop.question import Question, Responder
from doxasim.netgen import RandomNetwork
from doxasim.protocols import MUTUAL
from doxasim.protocols.steps import Outcome
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate.rules import from_behaviour

pytestmark = pytest.mark.slow


def answered(question, tables, rng):
    by_draw = tables.reshape(len(tables), 1, *tables.shape[-3:]).astype(np.float32)
    rule = from_behaviour(Stepping(DEBATE_SCALE), by_draw, MUTUAL, MUTUAL.grid(DEBATE_SCALE))
    return question.answer([Responder(rule, question.scenario, np.zeros(1, int))], rng)


@pytest.mark.parametrize("seed", range(3))
def test_a_small_uncertainty_is_not_lost_in_the_chance_of_single_runs(seed):
    question = Question(Scenario(RandomNetwork(10, 2, 0.4, 0.5)), 4, "final_mean", MUTUAL, 0)
    rng = np.random.default_rng(seed)

    def answer(rates):
        tables = np.stack([synthetic.table(synthetic.law(accept_up=rate)) for rate in rates])
        by_draw = tables.repeat(question.draws // len(rates), axis=0)
        return answered(question, by_draw, rng)

    uncertain = answer(np.linspace(0.35, 0.55, 20))
    low, high = answer([0.36]).mean, answer([0.54]).mean
    assert uncertain.high - uncertain.low == pytest.approx(high - low, rel=0.35)


def test_committed_agents_who_convert_nobody_do_not_spoil_a_consensus():
    scenario = Scenario(Mixed(2500), committed=Committed(0.3, 0))
    question = Question(scenario, 500, "consensus", MUTUAL, 0)
    still = np.zeros((question.draws, *synthetic.table(synthetic.law()).shape))
    still[..., Outcome.IGNORE] = 1
    assert answered(question, still, np.random.default_rng(0)).mean == 1
