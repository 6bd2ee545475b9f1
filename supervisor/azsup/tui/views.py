"""Which panes each view has, and where they go at each size. They tile the screen exactly."""

from collections.abc import Callable, Sequence

from textual.geometry import Region

from azsup.report.comparison import metric_names
from azsup.tui.panes.bars import Footer, Header
from azsup.tui.panes.base import Pane, Sheet
from azsup.tui.panes.checkpoints import CheckpointsPane
from azsup.tui.panes.compare import ComparePane, DifferencesPane
from azsup.tui.panes.cpu import CpuPane
from azsup.tui.panes.gpu import GpuPane
from azsup.tui.panes.journal import JournalPane
from azsup.tui.panes.log import LogPane
from azsup.tui.panes.metrics import MetricsPane
from azsup.tui.panes.panel import PanelPane
from azsup.tui.panes.plot import PlotPane
from azsup.tui.panes.processes import ProcessesPane
from azsup.tui.panes.run import RunLine, RunPane
from azsup.tui.panes.runs import RunsPane
from azsup.tui.panes.settings import SettingsPane
from azsup.tui.panes.timeline import TimelinePane
from azsup.tui.panes.welcome import WelcomePane
from azsup.tui.panes.why import WhyPane
from azsup.tui.scene import Scene

Placed = list[tuple[Pane, Region]]  # The first that scrolls has the keys to begin with.

_PLOT_WIDTH, _PLOT_HEIGHT = 36, 8


def _top(area: Region, height: int) -> tuple[Region, Region]:
    return area.split_horizontal(max(0, min(height, area.height)))


def _bottom(area: Region, height: int) -> tuple[Region, Region]:
    return _top(area, area.height - height)


def _left(area: Region, width: int) -> tuple[Region, Region]:
    return area.split_vertical(max(0, min(width, area.width)))


def _right(area: Region, width: int) -> tuple[Region, Region]:
    return _left(area, area.width - width)


def _stacked(panes: Sequence[Sheet], area: Region) -> Placed:
    """Each gets what it wants, or an equal share of what the smaller ones leave."""
    wants = [pane.wants(area.width) for pane in panes]
    heights, room = [0] * len(panes), area.height
    for done, at in enumerate(sorted(range(len(panes)), key=wants.__getitem__)):
        heights[at] = min(wants[at], room // (len(panes) - done))
        room -= heights[at]
    heights[-1] += room
    placed: Placed = []
    for pane, height in zip(panes, heights, strict=True):
        region, area = _top(area, height)
        placed.append((pane, region))
    return placed


class Views:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._header, self._footer, self._welcome = Header(scene), Footer(scene), WelcomePane(scene)
        self._runs, self._run, self._run_line = RunsPane(scene), RunPane(scene), RunLine(scene)
        self._plots = [PlotPane(scene) for _ in range(9)]
        self._panels: dict[str, PanelPane] = {}
        self._tail, self.log = LogPane(scene, full=False), LogPane(scene, full=True)
        self._gpu, self._full_gpu = GpuPane(scene, full=False), GpuPane(scene, full=True)
        self._cpu, self._full_cpu = CpuPane(scene, full=False), CpuPane(scene, full=True)
        self._processes = ProcessesPane(scene)
        self._timeline, self._why = TimelinePane(scene), WhyPane(scene)
        self._journal = JournalPane(scene)
        self._settings, self._checkpoints = SettingsPane(scene), CheckpointsPane(scene)
        self._compare = ComparePane(scene)
        self._differences = DifferencesPane(scene, self._compare)
        self.pickers = {"Plots": MetricsPane(scene, True), "Compare": MetricsPane(scene, False)}

    def arrange(self, width: int, height: int) -> Placed:
        scene = self._scene
        header, area = _top(Region(0, 0, width, height), 1 if height >= 8 else 0)
        area, footer = _bottom(area, 1 if height >= 3 else 0)
        if scene.view != "Compare":
            scene.compared_histories = {}
        placed = self._view(scene.view)(area)
        placed += [(self._header, header), (self._footer, footer)]
        return [(pane, region) for pane, region in placed if region.area]

    def _view(self, name: str) -> Callable[[Region], Placed]:
        if self._scene.status is None and name != "Machine":
            return self._runs_view if self._scene.runs else self._empty
        return {
            "Overview": self._overview,
            "Runs": self._runs_view,
            "Plots": self._plots_view,
            "Log": lambda area: self._under_run(area, lambda rest: [(self.log, rest)]),
            "Machine": self._machine,
            "Timeline": lambda area: self._under_run(area, self._timeline_view),
            "Details": lambda area: self._under_run(area, self._details),
            "Compare": self._compare_view,
        }[name]

    def _under_run(self, area: Region, rest: Callable[[Region], Placed]) -> Placed:
        """Below one line that names the run."""
        line, area = _top(area, 1 if area.height >= 6 else 0)
        return [*rest(area), (self._run_line, line)]

    def _empty(self, area: Region) -> Placed:
        if area.height < 16:
            return [(self._welcome, area)]
        welcome, area = _top(area, self._welcome.wants(area.width))
        return [(self._welcome, welcome), *self._machine(area)]

    def _with_run(self, area: Region) -> tuple[Placed, Region]:
        self._run.roomy = area.height >= 24
        height = min(self._run.wants(area.width), max(4, area.height // 2))
        region, rest = _top(area, height if area.height - height >= 4 else area.height)
        return [(self._run, region)], rest

    def _overview(self, area: Region) -> Placed:
        tall = area.height >= 32
        most = area.height // 5 if tall else 5 if area.height >= 26 else 4
        runs, area = _top(area, min(self._runs.wants(tall), most) if area.height >= 18 else 0)
        placed, area = self._with_run(area)
        placed.insert(0, (self._runs, runs))
        if area.height < 12 or area.width < 60:
            return placed + self._grid(self._first_plots(), area)
        if area.width < 100 or area.height < 16:
            plots, area = _bottom(area, max(6, area.height * 2 // 5))
            log, side = _right(area, min(42, area.width * 9 // 20))
            return (
                placed
                + self._grid(self._first_plots(), plots)
                + [(self._tail, log), *self._side(side)]
            )
        plots, strip = _bottom(area, max(7, min(14, area.height * 3 // 10)))
        plots, side = _right(plots, min(56, area.width * 7 // 20))
        placed += self._grid(self._first_plots(), plots) + self._side(side)
        panels: Placed = []
        for panel in self._panel_panes()[: 1 if area.width < 180 else 2]:
            wanted = max(side.width, min(panel.wants_width(), strip.width * 3 // 5))
            if strip.width - wanted >= 44:
                strip, region = _right(strip, wanted)
                panels.insert(0, (panel, region))
        return [*placed, (self._tail, strip), *panels]

    def _side(self, area: Region) -> Placed:
        wanted = self._gpu.wants(area.width)
        least = min(6, max(3, area.height - len(self._scene.hardware()[0].gpus[:8]) - 2))
        if wanted > area.height - least:
            wanted = min(max(1, len(self._scene.hardware()[0].gpus)) + 2, area.height - 3)
        gpu, cpu = _top(area, wanted)
        return [(self._gpu, gpu), (self._cpu, cpu)]

    def _first_plots(self) -> list[list[str]]:
        """The trainer's own choice, or else each metric by itself."""
        status = self._scene.status
        assert status
        metrics = status.snapshot.metrics
        plots = [[name for name in plot if name in metrics] for plot in status.spec.display.plots]
        return list(filter(None, plots)) or [[name] for name in metric_names([status])[:9]]

    def _grid(self, plots: Sequence[Sequence[str]], area: Region) -> Placed:
        if not area.area:
            return []
        plots = plots or [[]]
        across = max(1, min(3, area.width // _PLOT_WIDTH))
        down = max(1, min(3, area.height // _PLOT_HEIGHT))
        count = min(len(plots), across * down)
        # The shape whose plots come nearest to four cells across for each one down.
        down = min(
            (rows for rows in range(1, min(down, count) + 1) if rows * across >= count),
            key=lambda rows: abs(area.width / -(-count // rows) / (area.height / rows) - 4.5),
        )
        placed: Placed = []
        colour = 0
        for row in range(down):
            strip, area = _top(area, area.height // (down - row))
            for left in range((count - len(placed)) // (down - row), 0, -1):
                region, strip = _left(strip, strip.width // left)
                pane = self._plots[len(placed)]
                pane.names, pane.first_colour = plots[len(placed)], colour
                pane.has_hints = len(placed) == count - 1
                colour += len(pane.names)
                placed.append((pane, region))
        return placed

    def _panel_panes(self) -> list[PanelPane]:
        scene, known = self._scene, self._panels
        self._panels = {
            panel.title: (known.get(panel.title) or PanelPane(scene)).show(panel)
            for panel in (scene.detail.panels if scene.detail else ())
        }
        return list(self._panels.values())

    def _runs_view(self, area: Region) -> Placed:
        if self._scene.status is None or area.height < 14:
            return [(self._runs, area)]
        self._run.roomy = area.height >= 24
        run_height = min(self._run.wants(area.width), area.height // 3)
        spare = area.height - run_height - self._runs.wants(headed=True)
        area, plots = _bottom(area, spare if spare >= _PLOT_HEIGHT else 0)
        runs, run = _bottom(area, run_height)
        return [(self._runs, runs), (self._run, run), *self._grid(self._first_plots(), plots)]

    def _picker(self, view: str, area: Region) -> tuple[Placed, Region]:
        region, area = _left(area, min(40, max(24, area.width // 4)) if area.width >= 56 else 0)
        return [(self.pickers[view], region)], area

    def _plots_view(self, area: Region) -> Placed:
        status, detail, picker = self._scene.status, self._scene.detail, self.pickers["Plots"]
        assert status and detail
        names = dict.fromkeys([*metric_names([status]), *detail.metrics.names()])
        picker.offer(list(names), status.snapshot.metrics)

        def rest(area: Region) -> Placed:
            placed, area = self._picker("Plots", area)
            room = max(1, min(3, area.width // _PLOT_WIDTH))
            room *= max(1, min(3, area.height // _PLOT_HEIGHT))
            return placed + self._grid([[name] for name in picker.plotted()[-room:]], area)

        return self._under_run(area, rest)

    def _machine(self, area: Region) -> Placed:
        has_run, gpus = self._scene.status is not None, self._scene.hardware()[0].gpus
        line, area = _top(area, 1 if has_run and area.height >= 6 else 0)
        wanted = self._full_gpu.wants(area.width)
        least = max(7, area.height // 3) if has_run else 5
        wanted = min(max(wanted, area.height * min(len(gpus), 2) // 3), max(3, area.height - least))
        gpu, area = _top(area, wanted)
        placed: Placed = [(self._full_gpu, gpu), (self._run_line, line)]
        if not has_run:
            return [*placed, (self._full_cpu, area)]
        few = self._processes.wants(area.width) <= area.height - self._full_cpu.wants(area.width)
        if few or (area.height >= 15 and area.width < 100):
            cpu, processes = _bottom(area, min(self._processes.wants(area.width), area.height - 7))
        else:
            cpu, processes = _right(area, area.width // 2 if area.width >= 70 else 0)
        return [*placed, (self._full_cpu, cpu), (self._processes, processes)]

    def _timeline_view(self, area: Region) -> Placed:
        if area.width < 100:
            return _stacked([self._timeline, self._why, self._journal], area)
        wanted = self._timeline.wants(area.width)
        tall = max(1, min(3, (area.height * 11 // 20 - 4) // max(1, wanted - 4)))
        top, area = _top(area, min(4 + tall * (wanted - 4), area.height * 11 // 20))
        why, journal = _left(area, area.width // 2)
        return [(self._journal, journal), (self._timeline, top), (self._why, why)]

    def _details(self, area: Region) -> Placed:
        others: list[Sheet] = [self._checkpoints, *self._panel_panes()]
        if area.width < 100:
            return _stacked([self._settings, *others][: max(1, area.height // 4)], area)
        settings, area = _left(area, min(76, area.width * 9 // 20))
        return [(self._settings, settings), *_stacked(others[: max(1, area.height // 4)], area)]

    def _compare_view(self, area: Region) -> Placed:
        runs, picker = self._scene.compared(), self.pickers["Compare"]
        picker.offer(metric_names(runs), {})
        self._compare.compare(runs, picker.current)
        height = min(self._differences.wants(area.width), area.height * 2 // 5)
        area, differences = _bottom(area, height if area.height >= 12 else 0)
        placed, area = self._picker("Compare", area)
        return [*placed, (self._compare, area), (self._differences, differences)]
