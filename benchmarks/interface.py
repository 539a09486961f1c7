"""What the plugin costs QGIS: its start, the longest stall during each run, and Cancel's delay.

python -m benchmarks.interface [MODEL]

It runs the sample in the real QGIS program, and needs Xvfb. A stall is the time between two
ticks of a 5 ms timer, from the click until the results are on the map. Other programs can
hold QGIS up too, so the processor time of its main thread is given beside the time on the clock.
"""

import sys
import time

from scripts.driver import run_in_qgis
from scripts.screenshots import Guide

from .tables import publish


def clocks():
    return time.perf_counter(), time.thread_time()


def since(began):
    return [now - then for now, then in zip(clocks(), began, strict=True)]


class Stalls:
    def __init__(self):
        from qgis.PyQt.QtCore import Qt, QTimer

        self._timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer, timeout=self._tick)
        self._timer.start()
        self.reset()

    def reset(self):
        self.longest, self._last = (0.0, 0.0), clocks()

    def _tick(self):
        self.longest = tuple(map(max, self.longest, since(self._last)))
        self._last = clocks()


def tour(iface, plugin, folder, model):
    from qgis.utils import plugin_times

    # QGIS measures a plugin's start itself, in processor time.
    seconds = {"Added to QGIS's start": [None, float(plugin_times["stereo_plugin"].rstrip("s"))]}
    began = clocks()
    guide = Guide(iface, plugin, folder)
    seconds["Opening the panel for the first time"] = since(began)
    dock, stalls = guide.dock, Stalls()
    yield from guide.arrange()
    yield from guide.run(dock.images, "sample")
    dock.reconstruct.form["model"].set_value(model)
    yield lambda: not dock.survey.is_checking()

    steps = [(dock.reconstruct, "reconstruct"), (dock.evaluate, "score")]
    for panel, action in [*steps, (dock.evaluate, "changes"), (dock.export, "export")]:
        dock.tabs.setCurrentWidget(panel)
        yield 0.3
        stalls.reset()
        yield from guide.run(panel, action)
        yield 0.5
        seconds[f"Longest stall in {panel.buttons[action].text()}"] = stalls.longest

    guide.start(dock.reconstruct, "reconstruct")
    yield lambda: "kernels" in dock.status.progress.detail.text()
    began = clocks()
    dock.status.progress.cancel.click()
    yield lambda: dock.session.pending is None
    seconds["From Cancel until the engine has ended"] = since(began)
    rows = [
        [name, *("" if each is None else f"{each:.3f}" for each in times)]
        for name, times in seconds.items()
    ]
    publish(
        "performance.md",
        "interface",
        ["Seconds", "On the clock", "QGIS's main thread computing"],
        rows,
    )


if __name__ == "__main__":
    sys.exit(run_in_qgis("benchmarks.interface:tour", *(sys.argv[1:] or ["accurate"])))
