import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.errors import UserError
from azsup.sweeps.search.space import Choice, Real, Whole, parse_space, typed_space


def parsed(*options):
    return parse_space(typed_space(options))


@pytest.mark.parametrize(
    ("text", "distribution"),
    [
        ("loguniform(1e-5,1e-2)", Real(1e-5, 1e-2, log=True)),
        (" Uniform ( -1, .5 ) ", Real(-1, 0.5, log=False)),
        ("int(2, 8)", Whole(range(2, 9))),
        ("int(16,1e2,16)", Whole(range(16, 101, 16))),
        ("choice(adam, 'a,b', [64,64], (1,2))", Choice(("adam", "a,b", "[64,64]", "(1,2)"))),
    ],
)
def test_a_distribution_is_read_as_people_type_it(text, distribution):
    assert parsed(f"x ={text}") == {"x": distribution}


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("lr", "is not KEY=DISTRIBUTION"),
        ("lr=0.1,0.2", "lr=choice(0.1,0.2)"),
        ("lr=uniform(0,1", "has no distribution"),
        ("lr=log_uniform(1,2)", "Did you mean loguniform?"),
        ("lr=loguniform(-5,-2)", "not their logarithms"),
        ("lr=uniform(1,0)", "LOW must be less than HIGH"),
        ("lr=uniform(1)", "needs numbers"),
        ("lr=uniform(0,1,2)", "too many numbers"),
        ("lr=uniform(nan,inf)", "must lie between"),
        ("n=int(0.5,3)", "whole numbers"),
        ("n=choice()", "empty or a repeated"),
        ("n=choice(1,1)", "empty or a repeated"),
        ("n=choice([1,2)", "lacks a ]"),
        ("dir=choice(a,b)", "another key"),
    ],
)
def test_a_bad_distribution_names_the_fix(option, message):
    with pytest.raises(UserError) as error:
        parsed(option)
    assert message in str(error.value)


@given(st.floats(1e-9, 1e3), st.floats(1e-6, 1e3), st.floats(0, 1), st.booleans())
def test_a_drawn_number_is_shortened_within_its_range(low, width, at, log):
    real = Real(low, low + width, log)
    value = min(real.high, low + at * width)
    short = float(real.text(value))
    assert real.low <= short <= real.high
    assert abs(short - value) <= (0.03 * value if log else 0.0011 * width)
