"""Why the run is slow: `azsup why`, kept up to date."""

from azsup.insight.why import PHASE_COLUMNS
from azsup.tui.cells import Line, labelled, span, table, wrapped
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title


class WhyPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        heading = title("Why is it slow?")
        explanation = self.view.detail.explanation if self.view.detail else None
        if explanation is None:
            return Content(heading, quiet("Reading…", width))
        lines: list[Line] = []
        if not explanation.findings:
            style = "good" if explanation.verdict == "fine" else ""
            lines += [*wrapped(explanation.summary, width, style), []]
        for finding in explanation.findings:
            lines += wrapped(finding.title, width, "warn bold")
            for fact in finding.evidence:
                lines += labelled([span("· ", "muted")], wrapped(fact, width - 2))
            lines += wrapped(f"{finding.advice}.", width)
            lines += [*(wrapped(finding.command, width, "accent") if finding.command else []), []]
        rows = [[[span(word, "muted")] for word in PHASE_COLUMNS]]
        rows += [[[span(c)] for c in explanation.cells(phase)] for phase in explanation.phases]
        return Content(heading, lines + table(rows, width, right={1, 2, 3, 4}))
