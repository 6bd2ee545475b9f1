"""Why the run is slow: `azsup why`, kept up to date."""

from azsup.tui.cells import Line, bar, labelled, span, table, wrapped
from azsup.tui.panes.base import Content, ScrollingPane, quiet, title


class WhyPane(ScrollingPane):
    def full_content(self, width: int, height: int) -> Content:
        heading = title("Why is it slow?")
        explanation = self.view.detail.explanation if self.view.detail else None
        if explanation is None:
            return Content(heading, quiet("Reading…", width))
        # The feed has loaded this by now. The first screen need not wait for it.
        from azsup.insight.why import PHASE_COLUMNS, RUN_COLUMNS, STEP_COLUMNS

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
        lines += _shares(STEP_COLUMNS, explanation.step_rows(), width)
        lines += _shares(RUN_COLUMNS, explanation.run_rows(), width)
        rows = [[[span(word, "muted")] for word in PHASE_COLUMNS]]
        rows += [[[span(c)] for c in explanation.cells(phase)] for phase in explanation.phases]
        return Content(heading, lines + table(rows, width, right={1, 2, 3, 4}))


def _shares(
    columns: tuple[str, ...], shares: list[tuple[str, str, float]], width: int
) -> list[Line]:
    length = min(24, width - 36)
    rows = [[[span(word, "muted")] for word in (*columns, "")]]
    for name, time, share in shares:
        drawn = bar(share, length, "accent") if length >= 4 and name != "total" else []
        rows.append([[span(name)], [span(time)], [span(f"{share:.0%}")], drawn])
    return [*table(rows, width, right={1, 2}), []] if shares else []
