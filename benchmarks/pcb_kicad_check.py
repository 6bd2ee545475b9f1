"""Check placed boards with KiCad itself. Run it with the Python that has `pcbnew`:

    /usr/bin/python3 benchmarks/pcb_kicad_check.py SOURCE PLACED [SOURCE PLACED]...

KiCad loads the source, moves each footprint to where the placed board has it, and saves. That
must be the same file as the placed board once KiCad has loaded and saved it too. It also checks
KiCad's own courtyards for overlaps, and that pads are within KiCad's own outline.
"""

import difflib
import itertools
import re
import sys
import tempfile
from pathlib import Path

import pcbnew

# KiCad makes these up for items that have none, and sorts some items by them.
STAMP = re.compile(r"\(tstamp [^)]*\)")
ANGLE = re.compile(r"(\(at \S+ [^\s)]+)(?: (-?[\d.]+))?")
NUMBER = re.compile(r"-?\d+\.\d{4,}")


def saved(board):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "board.kicad_pcb")
        pcbnew.SaveBoard(str(path), board)
        text = STAMP.sub("", path.read_text())
    # Turning a footprint in KiCad can shift its drawings by a nanometre.
    text = NUMBER.sub(lambda number: f"{round(float(number[0]) + 3e-6, 4) + 0.0:.10g}", text)
    text = ANGLE.sub(lambda at: f"{at[1]} {float(at[2] or 0) % 360:g}", text)  # -90 is 270.
    return sorted(line.strip() for line in text.splitlines())


def courtyard(footprint):
    footprint.BuildCourtyardCaches()
    return footprint.GetCourtyard(pcbnew.B_CrtYd if footprint.IsFlipped() else pcbnew.F_CrtYd)


def overlap(first, second):
    shared = pcbnew.SHAPE_POLY_SET(courtyard(first))
    shared.BooleanIntersection(courtyard(second), pcbnew.SHAPE_POLY_SET.PM_FAST)
    return first.IsFlipped() == second.IsFlipped() and shared.OutlineCount() > 0


def check(source_path, placed_path):
    source, placed = pcbnew.LoadBoard(source_path), pcbnew.LoadBoard(placed_path)
    moved = []
    for before, after in zip(source.GetFootprints(), placed.GetFootprints(), strict=True):
        turned = (before.GetOrientation() - after.GetOrientation()) % 3600
        if turned or before.GetPosition() != after.GetPosition():
            moved.append(after.GetReference())
            before.SetOrientation(after.GetOrientation())
            before.SetPosition(after.GetPosition())
    diff = difflib.unified_diff(saved(source), saved(placed), n=0, lineterm="")
    differences = [line for line in diff if not line.startswith(("@@", "---", "+++"))]

    outline = pcbnew.SHAPE_POLY_SET()
    placed.GetBoardPolygonOutlines(outline)
    parts = list(placed.GetFootprints())
    overlaps = sum(
        overlap(a, b)
        for a, b in itertools.combinations(parts, 2)
        if a.GetReference() in moved or b.GetReference() in moved
    )
    outside = sum(
        not outline.Contains(pcbnew.VECTOR2I(pad.GetPosition())) for pad in placed.GetPads()
    )
    print(
        f"{Path(placed_path).name}: {len(moved)} footprints moved, {len(differences)} lines differ "
        f"from KiCad's own move, {overlaps} courtyards overlap, {outside} pads are outside",
        *differences[:6],
        sep="\n",
    )
    return not (differences or overlaps or outside)


if __name__ == "__main__":
    if len(sys.argv) < 3 or len(sys.argv) % 2 == 0:
        sys.exit(__doc__)
    print(f"KiCad {pcbnew.GetBuildVersion()}")
    results = [check(*pair) for pair in zip(sys.argv[1::2], sys.argv[2::2], strict=True)]
    sys.exit(not all(results))
