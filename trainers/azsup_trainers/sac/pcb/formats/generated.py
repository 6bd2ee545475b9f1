"""Small circuits to train on when no boards are given: one locked IC and its passives."""

import random
from collections.abc import Iterator
from itertools import combinations

_BOARD_MM = 20.0
_GROUND, _SUPPLY = 1, 2
_PASSIVES = ((1.9, 0.95, 0.5), (3.0, 1.5, 0.8), (3.0, 1.5, 0.8), (3.6, 1.9, 0.95), (4.6, 2.3, 1.45))
"""Width, height and the pads' distance from the centre, from 0402 to 1206."""

# Each motif joins passives between IC pins (a, b), inner nodes (m, n) and the rails (g, s).
_MOTIFS = (
    ("as",),  # pull-up
    ("ag",),  # decoupling
    ("ab",),  # across two pins
    ("am", "mg"),  # LED and its resistor
    ("as", "ag"),  # divider
    ("am", "mb"),  # feedback in series
    ("am", "mg", "ms"),  # filtered divider
    ("ag", "bg", "ab"),  # crystal
    ("am", "bn", "mn"),  # differential filter
)

_Pin = tuple[float, float]


def generate(count: int = 24, seed: int = 0) -> str:
    """The text of a `.pcb` file."""
    rng = random.Random(seed)
    return "".join(f"{line}\n" for index in range(count) for line in _circuit(index, rng))


def _package(rng: random.Random) -> tuple[float, float, list[_Pin]]:
    """Its width and height, and its pins in order around it."""
    if is_quad := rng.random() < 0.4:
        per_side, pitch = rng.randint(4, 8), rng.choice((0.5, 0.65))
        width = height = per_side * pitch + 2.6
    else:
        pitch = rng.choice((0.65, 1.27))
        per_side = rng.randint(4, 6 if pitch > 1 else 12)
        width, height = rng.uniform(6.0, 8.5), per_side * pitch + 0.6
    inset = width / 2 - (0.75 if is_quad else 1.1)
    row = [(index - (per_side - 1) / 2) * pitch for index in range(per_side)]
    pins = [(-inset, at) for at in row] + [(at, inset) for at in row if is_quad]
    return width, height, pins + [(-u, -v) for u, v in pins]


def _circuit(index: int, rng: random.Random) -> Iterator[str]:
    width, height, pins = _package(rng)
    free = list(range(len(pins)))
    nodes = [(f"U1,{width:.2f},{height:.2f},{_BOARD_MM / 2},{_BOARD_MM / 2},0,0,1", len(pins))]
    nets: dict[int, list[str]] = {_GROUND: [], _SUPPLY: []}
    wanted = rng.randint(2, 8)
    while len(nodes) <= wanted and len(free) >= 2:
        motif, names = rng.choice(_MOTIFS), {"g": _GROUND, "s": _SUPPLY}
        at = rng.randrange(len(free))
        for letter in sorted(set("".join(motif)) - names.keys()):
            nets[names.setdefault(letter, len(nets) + 1)] = []
            if letter in "ab":  # The second pin is usually next to the first.
                pin = free.pop(at % len(free) if rng.random() < 0.75 else rng.randrange(len(free)))
                u, v = pins[pin]
                nets[names[letter]].append(f"0,{pin},{pin + 1},0.4,0.4,{u:.3f},{v:.3f},1")
        for ends in motif:
            length, breadth, reach = rng.choice(_PASSIVES)
            x, y = (round(rng.uniform(2.5, _BOARD_MM - 2.5), 2) for _ in range(2))
            for pad, letter in enumerate(ends):
                u = reach if pad else -reach
                nets[names[letter]].append(f"{len(nodes)},{pad},{pad + 1},0.8,0.8,{u},0,0")
            nodes.append((f"R{len(nodes)},{length},{breadth},{x},{y},0,0,0", 2))

    yield from ("pcb begin", f"\t.kicad_pcb=generated_{index + 1}", "\ttimestamp=0")
    yield from ("\tgraph begin", "\t\tnodes begin")
    for node, (fields, pads) in enumerate(nodes):
        yield f"\t\t\t{node},{fields},{pads},{pads},0,-1"
    yield from ("\t\tnodes end", "\t\toptimals begin")
    for node, (fields, _) in enumerate(nodes):
        yield f"\t\t\t{node},{fields.partition(',')[0]},1000000,1000000"
    yield from ("\t\toptimals end", "\t\tedges begin")
    for net, members in nets.items():
        name, rail = {_GROUND: ("GND", 1), _SUPPLY: ("+3V3", 2)}.get(net, (f"N{net}", 0))
        for first, second in combinations(members, 2):
            yield f"\t\t\t{first},{second},{net},{name},{rail}"
    yield from ("\t\tedges end", "\tgraph end", "\tboard begin", "\t\tbb_min_x,0", "\t\tbb_min_y,0")
    yield from (f"\t\tbb_max_x,{_BOARD_MM}", f"\t\tbb_max_y,{_BOARD_MM}", "\tboard end", "pcb end")
