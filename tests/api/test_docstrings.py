"""Every public name documents its parameters, its result and an example that matches the interface."""

import ast
import doctest
import inspect
import re
import typing

import pytest

from doxasim import api

FUNCTIONS = [name for name in api.__all__ if not inspect.isclass(getattr(api, name))]
# Each `**` parameter's keys are listed in one docstring, to which the others refer.
LISTS_KEYS_OF = {"society": "Society", "fitting": "calibrate", "sampling": "calibrate"}


def section(name, title):
    """The text under a heading such as "Args", or "" if there is none."""
    found = re.search(rf"^{title}:\n(.*?)(?=^\S|\Z)", inspect.getdoc(getattr(api, name)), re.MULTILINE | re.DOTALL)
    return found[1].strip("\n") if found else ""


def entries(name, indent=4):
    return re.findall(rf"^ {{{indent}}}((?:\*\*)?\w+): \S", section(name, "Args"), re.MULTILINE)


def parameters(name):
    """A public name's parameters or keys in order, as a docstring writes them."""
    public = getattr(api, name)
    if typing.is_typeddict(public):
        return list(public.__annotations__)
    listed = inspect.signature(public).parameters.values()
    return [f"**{one.name}" if one.kind is one.VAR_KEYWORD else one.name for one in listed]


def packed_keys(name):
    """The keys that a function's `**` parameter takes."""
    for parameter in parameters(name):
        if parameter.startswith("**"):
            unpacked = typing.get_type_hints(getattr(api, name))[parameter.removeprefix("**")]
            return list(typing.get_args(unpacked)[0].__annotations__)
    return []


def example(name):
    return "".join(part.source for part in doctest.DocTestParser().get_examples(section(name, "Example")))


def api_calls(code):
    for node in ast.walk(ast.parse(code)):
        match node:
            case ast.Call(func=ast.Attribute(value=ast.Name(id="api"), attr=name)):
                yield name, node


def check_calls(code):
    """Raise TypeError if the code calls `api` in a way that the interface does not take."""
    for name, call in api_calls(code):
        if name not in api.__all__:
            raise TypeError(f"There is no api.{name}.")
        keywords = [keyword.arg for keyword in call.keywords if keyword.arg is not None]
        unknown = set(keywords) - {*parameters(name), *packed_keys(name)}
        if unknown:
            raise TypeError(f"api.{name} does not take {sorted(unknown)}.")
        public = getattr(api, name)
        if not typing.is_typeddict(public):
            inspect.signature(public).bind(*call.args, **dict.fromkeys(keywords))


@pytest.mark.parametrize("name", api.__all__)
def test_args_lists_every_parameter_in_order(name):
    assert entries(name) == parameters(name)


def test_calibrate_lists_each_fitting_key_once():
    assert sorted(entries("calibrate", indent=8)) == sorted(packed_keys("calibrate"))


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if packed_keys(name) and name != "calibrate"])
def test_packed_keys_refer_to_the_docstring_that_lists_them(name):
    packed = parameters(name)[-1]
    home = LISTS_KEYS_OF[packed.removeprefix("**")]
    assert f"`{home}`" in section(name, "Args").partition(f"{packed}:")[2]
    assert set(packed_keys(name)) <= {*entries(home), *entries(home, indent=8)}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_describes_its_result(name):
    assert section(name, "Returns")


@pytest.mark.parametrize("name", api.__all__)
def test_the_example_uses_the_name_with_arguments_that_exist(name):
    code = example(name)
    compile(code, f"the example of api.{name}", "exec")
    assert name in dict(api_calls(code))
    check_calls(code)


@pytest.mark.parametrize(
    "code",
    [
        "api.forecast('llama3.1')",
        "api.simulate('llama3.1', agnets=10)",
        "api.simulate('llama3.1', 100)",
        "api.validate('fit.nc')",
        "api.compare('data.nc', members=4)",
        "api.Society(size=10)",
    ],
)
def test_a_planted_error_in_an_example_is_caught(code):
    with pytest.raises(TypeError):
        check_calls(code)
