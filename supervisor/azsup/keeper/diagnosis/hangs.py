"""In a hang, the rank that the others wait for, and its line. Pure."""

from collections import Counter
from collections.abc import Sequence

from azsup.probe import frames
from azsup.runs.stacks import NOT_PYTHON, Frame, ProcessStacks

_MOST_NAMED = 4


def who_holds_up(processes: Sequence[ProcessStacks]) -> str | None:
    """`the other ranks wait for rank 1, which is at train.py:40 in load`, if there are ranks."""
    ranks = [each for each in processes if each.rank is not None]
    if len(ranks) < 2:
        return None
    late = _late(ranks)
    if len(late) == len(ranks):
        places = Counter(place_of(each, processes) for each in ranks)
        if len(places) == 1:
            return f"every rank {next(iter(places))}"
        return ", and ".join(f"rank {r.rank} {place_of(r, processes)}" for r in ranks[:_MOST_NAMED])
    verb = "waits" if len(ranks) - len(late) == 1 else "wait"
    who = "the other rank" if verb == "waits" else "the other ranks"
    if len(late) == 1:
        return f"{who} {verb} for rank {late[0].rank}, which {place_of(late[0], processes)}"
    first = f"rank {late[0].rank} {place_of(late[0], processes)}"
    return f"{who} {verb} for ranks {numbers([each.rank or 0 for each in late])}; {first}"


def evidence(processes: Sequence[ProcessStacks]) -> list[str]:
    """The innermost frames of a few processes: late ranks, other ranks, and then the rest."""
    ranks = [each for each in processes if each.rank is not None]
    late = _late(ranks) if ranks else []
    python = [each for each in processes if each.problem != NOT_PYTHON]
    lines: list[str] = []
    for each in sorted(python, key=lambda each: (each not in late, each not in ranks))[:3]:
        rank = "" if each.rank is None else f"rank {each.rank}, "
        stack = main_stack(each)
        shown = dict.fromkeys([*stack[:3], frames.own_frame(stack)] if stack else [])
        lines.append(f"{rank}pid {each.pid}: {each.label}")
        lines += [f"  {each.problem}"] if each.problem else []
        lines += [f'  File "{file}", line {line} in {function}' for file, line, function in shown]
    return lines


def _late(ranks: list[ProcessStacks]) -> list[ProcessStacks]:
    """Each test narrows them down. On a GPU, a rank that waits may do so at any `.item()`."""
    late = [each for each in ranks if each.problem or not frames.is_waiting(main_stack(each))]
    late = late or ranks
    counts = [each.collectives for each in late if each.collectives is not None]
    if len(counts) == len(late):
        late = [each for each in late if each.collectives == min(counts)]
    if len(late) == len(ranks):  # One took another path, and waits in another collective.
        lines = [line_of(each) for each in ranks]
        usual, count = Counter(lines).most_common(1)[0]
        if len(ranks) > count > len(ranks) / 2:
            return [each for each, line in zip(ranks, lines, strict=True) if line != usual]
    return late


def main_stack(process: ProcessStacks) -> list[frames.Frame]:
    return plain(process.threads[0]) if process.threads else []


def plain(stack: Sequence[Frame]) -> list[frames.Frame]:
    return [(each.file, each.line, each.function) for each in stack]


def line_of(process: ProcessStacks) -> str | None:
    stack = main_stack(process)
    return frames.describe(frames.own_frame(stack)) if stack else None


def place_of(process: ProcessStacks, processes: Sequence[ProcessStacks]) -> str:
    line = line_of(process)
    if process.problem or line is None:
        return (process.problem or "has no stack") + (f", and was last at {line}" if line else "")
    if any(file.endswith("/data/dataloader.py") for file, _, _ in main_stack(process)):
        for worker in processes:
            if worker.parent == process.pid and any(f[2] == "fetch" for f in main_stack(worker)):
                return f"is at {line}, waiting for a DataLoader worker at {line_of(worker)}"
    return f"is at {line}"


def numbers(values: Sequence[int]) -> str:
    """`0-2, 5`."""
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and value == runs[-1][1] + 1:
            runs[-1][1] = value
        else:
            runs.append([value, value])
    return ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)
