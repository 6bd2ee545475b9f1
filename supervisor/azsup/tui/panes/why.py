"""Why the run is slow: `azsup why`, kept up to date."""

from azsup.tui.cells import Line, labelled, span, table, wrapped
from azsup.tui.panes.base import Content, Sheet, quiet, title
from azsup.units import UNKNOWN, format_duration, format_percent


class WhyPane(Sheet):
    def sheet(self, width: int, height: int) -> Content:
        heading = title("Why is it slow?")
        explanation = self.scene.detail.explanation if self.scene.detail else None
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
        cpus = f" of {explanation.cpus:.3g}" if explanation.cpus else ""
        rows = [[[span(word, "muted")] for word in ("PHASE", "TIME", "SHARE", "CPUS", "GPU")]]
        for phase in explanation.phases:
            cells = [
                phase.name,
                format_duration(phase.seconds),
                "warm-up" if phase.warm_up else format_percent(phase.share and 100 * phase.share),
                UNKNOWN if phase.cpu_percent is None else f"{phase.cpu_percent / 100:.1f}{cpus}",
                format_percent(phase.gpu_percent),
            ]
            rows.append([[span(cell)] for cell in cells])
        return Content(heading, lines + table(rows, width, right={1, 2, 3, 4}))
