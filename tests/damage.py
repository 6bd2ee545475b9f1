"""For property tests of parsers: any bytes give a result or a clear error, in bounded time."""

import contextlib
import re
import time

from hypothesis import strategies as st

from azsup.errors import UserError

# CPU time, which load does not change. A sound parser needs a tenth of it for the largest inputs.
_MOST_CPU_S = 10
_ODD = [
    *(b"", b"0", b"-1", b"1e-320", b"1e308", b"nan", b"inf", b"9" * 5000, "٣²".encode()),
    *(bytes([each]) for each in b'()[]{}",\t\r\n\\\0\x1b\xff'),
    *(b"\xef\xbb\xbf", b"\xff\xfe", b"\\ud800", b"null", b"[]"),
]


@st.composite
def damaged(draw, *samples):
    """Random bytes seldom pass a parser's first line, so most are a good sample with faults."""
    if draw(st.integers(0, 9)) == 9:
        return draw(st.binary(max_size=200))
    chance = draw(st.randoms(use_true_random=True))
    tokens = re.findall(rb"[\w.-]+|[\s\S]", draw(st.sampled_from(samples)))
    for _ in range(draw(st.integers(1, 3))):
        at = chance.randrange(len(tokens) + 1)
        span = chance.choice([1, 1, 1, 0, 12, len(tokens)])
        new = chance.choice(
            [[chance.choice(_ODD)], [chance.randbytes(2)], tokens[at : at + 30] * 2]
        )
        tokens[at : at + span] = new
    return b"".join(tokens)


@contextlib.contextmanager
def result_or_clear_error(path=None):
    started = time.process_time()
    try:
        yield
    except UserError as error:
        message = str(error)
        assert str(path) in message and message.isprintable() and len(message) < 1000, message
    assert time.process_time() - started < _MOST_CPU_S
