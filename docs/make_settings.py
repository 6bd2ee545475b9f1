"""Writes docs/settings.md from the trainers' models:  python docs/make_settings.py"""

from pathlib import Path

from azsup.settings.registry import load_trainer
from azsup.settings.values import choices
from azsup.units import setting_text

PAGE = Path(__file__).with_name("settings.md")
TRAINERS = ("alphazero", "transformer", "sac")
INTRODUCTION = """\
# Settings

`docs/make_settings.py` writes this page. These are the defaults; [profiles](profiles.md) change
many of them, and `azsup run TRAINER --dry-run` shows what you would get.

A *live* setting can be changed with `azsup set`. A *shape* cannot be changed on `resume` or with
`--from`. A *lowerable* one may be halved when memory is short.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for name in TRAINERS:
        model = load_trainer(name).settings
        lines += [f"## {name}\n", "| Setting | Default | Meaning |", "|---|---|---|"]
        for key, field in model.model_fields.items():
            marks = [mark for mark in ("live", "shape", "lowerable") if key in model.marked(mark)]
            meaning = (field.description or "").replace("|", "\\|")
            if (values := choices(field.annotation)) and any(str(v) not in meaning for v in values):
                meaning += f". Values: {', '.join(f'`{value}`' for value in values)}"
            meaning += f" (*{', '.join(marks)}*)" if marks else ""
            lines.append(f"| `{key}` | {setting_text(field.default)} | {meaning} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    PAGE.write_text(page())
