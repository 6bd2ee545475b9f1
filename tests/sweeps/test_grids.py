import pytest
from hypothesis import given
from hypothesis import strategies as st

from azsup.errors import UserError
from azsup.sweeps.grids import grid_notes, grid_points
from azsup.sweeps.placeholders import check_placeholders


@pytest.mark.parametrize(
    ("typed", "values"),
    [
        ("1, 2 ,3", ["1", "2", "3"]),
        ("[64,64],[128,128]", ["[64,64]", "[128,128]"]),
        ("[[1,2],[3]], []", ["[[1,2],[3]]", "[]"]),
        ("(0.9,0.99), (0.9, 0.999)", ["(0.9,0.99)", "(0.9, 0.999)"]),
        ('{"a":1,"b":"],"},null', ['{"a":1,"b":"],"}', "null"]),
        ("\"a,b\", 'c, d',e", ["a,b", "c, d", "e"]),
        ("it's,6\",o'clock", ["it's", '6"', "o'clock"]),
        ('"",--amp', ["", "--amp"]),
        ("cosine(0.1,10),step(5)", ["cosine(0.1,10)", "step(5)"]),
        ("'uniform(0,1)',':)'", ["uniform(0,1)", ":)"]),
        ("uniform,normal", ["uniform", "normal"]),
        ("a=1,a=2", ["a=1", "a=2"]),
    ],
)
def test_brackets_and_quotes_group(typed, values):
    assert [point["k"] for point in grid_points([f"k={typed}"])] == values


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("loguniform(1e-5,1e-2)", "--search 'k=loguniform(1e-5,1e-2)'"),
        ("Choice (2, 4)", "--search"),
        ("0, int(1,8)", "--search 'k=int(1,8)'"),
        ("[64,64", "lacks a ]"),
        ("[64,64)", "a ) that closes nothing"),
        ("'a,b", "never closed"),
        ("1,,2", "is not KEY=A,B,C"),
        ("a,'a'", "repeats"),
    ],
)
def test_a_value_that_cannot_be_meant_is_refused(typed, message):
    with pytest.raises(UserError) as refusal:
        grid_points([f"k={typed}"])
    assert message in str(refusal.value)


def test_one_bracketed_list_is_one_value_and_the_user_is_told():
    (note,) = grid_notes(grid_points(["lr=[0.1,0.01]", "layers=[1,2],[3,4]"]))
    assert "write lr=0.1,0.01" in note


@given(st.text("ab,[](){}'\" =:", max_size=30))
def test_any_text_gives_values_or_a_message(typed):
    try:
        points = grid_points([f"k={typed}"])
    except UserError as error:
        assert "--grid" in str(error)
    else:
        assert all(point["k"] in typed for point in points)


@pytest.mark.parametrize("word", ["${HOME}", "{name}", "{}", '{"a":1}', "{epoch:02d}", "{1,2}"])
def test_other_braces_are_no_placeholders(word):
    assert check_placeholders(["train", "{lr}", word], [], ["lr"], force=False) == []


def test_a_placeholder_in_code_is_only_noted_and_one_in_resume_args_refused():
    (note,) = check_placeholders(["sh", "-c", "train {lr} {seed}"], [], ["lr"], force=False)
    assert "{seed}" in note
    with pytest.raises(UserError, match="Did you mean lr"):
        check_placeholders(["train", "{lr}"], ["--from=out/{rl}"], ["lr"], force=False)
