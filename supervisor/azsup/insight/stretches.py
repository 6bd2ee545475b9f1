"""What a run used in each phase, though a sample may span several."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from azsup.insight.samples import Sample

_MOST_PHASES = 10
_RIDGE = 1e-4
# How much an estimate may magnify the noise of one sample.
_MOST_VARIANCE = 2.0


@dataclass(frozen=True)
class Stretch:
    """A phase, or with no name the whole time, as a weighting of samples."""

    name: str | None
    share: float  # Of the samples' time.
    samples: Sequence[Sample]
    weights: Sequence[float] | None  # None for a phase too brief to tell from its neighbours.

    def host(self, key: str) -> float | None:
        values = [sample.host.get(key) for sample in self.samples]
        known = [value for value in values if value is not None]
        if not known or self.weights is None:
            return None
        usual = sum(known) / len(known)
        pairs = zip(self.weights, values, strict=True)
        shift = sum(weight * (value - usual) for weight, value in pairs if value is not None)
        return max(0.0, usual + shift)

    def gpu(self, key: str) -> float | None:
        """NVML's readings are of a moment, so each belongs to one phase."""
        known = [
            sample.gpu[key]
            for sample in self.samples
            if key in sample.gpu and self.name in (None, sample.phase)
        ]
        return sum(known) / len(known) if known else None


def whole(samples: Sequence[Sample]) -> Stretch:
    total_s = sum(sample.span_s for sample in samples)
    return Stretch(None, 1.0, samples, [sample.span_s / total_s for sample in samples])


def by_phase(samples: Sequence[Sample]) -> list[Stretch]:
    """The longest phases first.

    A sample is the sum over phases of its share in each times that phase's rate, so least squares
    gives the rates, as long as the mix of phases differs from sample to sample.
    """
    seconds: Counter[str] = Counter()
    for sample in samples:
        seconds.update({name: share * sample.span_s for name, share in sample.shares.items()})
    names = [name for name, _ in seconds.most_common(_MOST_PHASES)]
    columns = [[sample.shares.get(name, 0.0) for sample in samples] for name in names]
    inverse = _invert([[_dot(a, b) + _RIDGE * (a is b) for b in columns] for a in columns])
    mixes = list(zip(*columns, strict=True))
    return [
        Stretch(
            name,
            seconds[name] / seconds.total(),
            samples,
            [_dot(row, mix) for mix in mixes] if row[at] <= _MOST_VARIANCE else None,
        )
        for at, (name, row) in enumerate(zip(names, inverse, strict=True))
    ]


def _dot(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(x * y for x, y in zip(a, b, strict=True))


def _invert(matrix: list[list[float]]) -> list[list[float]]:
    """Gauss-Jordan, for a positive definite matrix. numpy would take longer to import."""
    size = len(matrix)
    rows = [[*row, *(float(at == each) for each in range(size))] for at, row in enumerate(matrix)]
    for at in range(size):
        pivot = [value / rows[at][at] for value in rows[at]]
        rows = [[v - row[at] * p for v, p in zip(row, pivot, strict=True)] for row in rows]
        rows[at] = pivot
    return [row[size:] for row in rows]
