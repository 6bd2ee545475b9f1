"""Every key, once: the bindings, the help and the command palette are made from this."""

from typing import NamedTuple

VIEWS = ("Overview", "Runs", "Plots", "Log", "Machine", "Timeline", "Details", "Compare")


class Key(NamedTuple):
    shown: str
    names: str  # Textual's, with commas between.
    action: str
    label: str


KEYS = {
    "Steer the run": (
        Key("p", "p", "pause", "Pause or resume"),
        Key("a", "a", "cycle", "Next arena mode"),
        Key("s", "s", "stop", "Stop, after asking"),
        Key("c", "c", "checkpoint", "Checkpoint now"),
        Key("r", "r", "resume", "Resume an ended run"),
        Key("e", "e", "edit", "Edit live settings"),
        Key("n", "n", "new", "New run"),
    ),
    "Runs": (
        Key("[", "left_square_bracket", "previous_run", "Previous run"),
        Key("]", "right_square_bracket", "next_run", "Next run"),
        Key("o", "o", "next_order", "Sort by the next column"),
        Key("O", "O", "reverse", "Reverse the order"),
        Key("space", "space", "mark", "Mark a run, pin a metric"),
    ),
    "Plots": (
        Key("x", "x", "axis", "Steps or time"),
        Key("m", "m", "smoothing", "More smoothing"),
        Key("l", "l", "log_scale", "Log scale"),
    ),
    "Find": (
        Key("/", "slash", "find", "Filter, or search the log"),
        Key("<", "less_than_sign,comma", "earlier", "Earlier match"),
        Key(">", "greater_than_sign,full_stop", "later", "Later match"),
        Key("esc", "escape", "clear", "Clear filter, then marks"),
    ),
    "Dashboard": (
        Key("t", "t", "theme", "Light or dark theme"),
        Key("?", "question_mark,f1", "help", "Help"),
        Key("q", "q,ctrl+c", "quit", "Quit; the runs go on"),
    ),
}

MOVES = (
    ("1-8 ← →", "Change the view"),
    ("↑ ↓ j k", "Select or scroll"),
    ("pgup pgdn", "A page at a time"),
    ("home end", "To either end"),
    ("tab", "Next pane"),
    ("ctrl+p", "Command palette"),
)
