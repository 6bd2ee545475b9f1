"""How to start a run, for when there is none to show."""

from azsup.runs.home import runs_dir
from azsup.tui.cells import Line, fit, gap, labelled, span, wrapped
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title

_WAYS = (
    ("n", "start a command or a trainer from here"),
    ("azsup run -- python train.py", "supervise any command"),
    ("azsup run", "train AlphaZero, sized for this machine"),
)


class WelcomePane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        view = self.view
        if view.read_at is None:
            return Content(title("azsup"), quiet("Reading…", width))
        margin = min(max(len(way) for way, _ in _WAYS), width)
        lines: list[Line] = []
        for way, what in _WAYS:
            label = [span(way, "accent bold", ("new", None) if way == "n" else None)]
            if width >= 60:
                lines += labelled([*fit(label, margin), gap(3)], wrapped(what, width - margin - 3))
            else:
                lines += [label, *quiet(what, width)]
        lines += [[], *quiet(f"Runs in {runs_dir()} appear here by themselves.", width)]
        for problem in view.problems:
            lines += wrapped(f"! {problem}", width, "warn")
        return Content(title("No runs yet"), lines)
