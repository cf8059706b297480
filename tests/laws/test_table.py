import pytest

from doxasim import InputError, api, protocols
from doxasim.laws import table

GENERAL = ["response", "slider", "voter", "majority", "bounded-confidence", "degroot", "friedkin-johnsen"]
TRIO = api.Protocol("trio", ["host", "left", "right"])


@pytest.mark.parametrize(
    ("protocol", "special"),
    [
        (protocols.STUBBORN, ["transition"]),
        (protocols.MUTUAL, ["transition"]),
        (protocols.DYAD, ["kernel", "influence"]),
        (protocols.GAME, ["memory"]),
        (protocols.VIEW, ["conformity", "deliberation"]),
        (TRIO, []),
    ],
)
def test_each_protocol_takes_its_own_laws_and_the_general_ones(protocol, special):
    suited = special + GENERAL
    usual = "response" if protocol == protocols.VIEW else suited[0]
    assert table.for_protocol(None, protocol).name == usual
    for name in table.LAWS:
        if name in suited:
            assert table.for_protocol(name, protocol).name == name
        else:
            with pytest.raises(InputError, match=f"the {protocol.name} protocol. Take one of") as refusal:
                table.for_protocol(name, protocol)
            assert {*str(refusal.value).partition("one of ")[2].split(", ")[:-2]} == {*suited}


@pytest.mark.parametrize(
    ("options", "law"),
    [
        ({}, "kernel"),
        ({"variant": "full", "priors": {}, "by_level": False, "pointwise": False, "chains": 2}, "kernel"),
        ({"by_level": True}, "influence"),
        ({"variant": "no-decay"}, "influence"),
        ({"priors": {"gamma": "HalfNormal(1)"}}, "influence"),
        ({"pointwise": True}, "influence"),
    ],
)
def test_dyads_get_the_law_that_forecasts_unless_an_option_belongs_to_the_other(options, law):
    assert table.for_protocol(None, protocols.DYAD, options).name == law
