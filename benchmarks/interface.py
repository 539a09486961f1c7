"""What the plugin costs QGIS: its start, the longest stall during each run, and Cancel's delay.

python -m benchmarks.interface [MODEL]

It runs the sample in the real QGIS program, and needs Xvfb. A stall is the time between two
ticks of a 5 ms timer, from the click until the results are on the map.
"""

import sys
import time

from scripts.driver import run_in_qgis
from scripts.screenshots import Guide

from .tables import publish


class Stalls:
    def __init__(self):
        from qgis.PyQt.QtCore import Qt, QTimer

        self._timer = QTimer(interval=5, timerType=Qt.TimerType.PreciseTimer, timeout=self._tick)
        self._timer.start()
        self.reset()

    def reset(self):
        self.longest, self._last = 0.0, time.perf_counter()

    def _tick(self):
        now = time.perf_counter()
        self.longest, self._last = max(self.longest, now - self._last), now


def tour(iface, plugin, folder, model):
    from qgis.utils import plugin_times

    seconds = {"Added to QGIS's start": float(plugin_times["stereo_plugin"].rstrip("s"))}
    began = time.perf_counter()
    guide = Guide(iface, plugin, folder)
    seconds["Opening the panel for the first time"] = time.perf_counter() - began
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
    began = time.perf_counter()
    dock.status.progress.cancel.click()
    yield lambda: dock.session.plan is None
    seconds["From Cancel until the engine has ended"] = time.perf_counter() - began
    rows = [[name, f"{value:.3f}"] for name, value in seconds.items()]
    publish("qgis.md", "interface", ["", "Seconds"], rows)


if __name__ == "__main__":
    sys.exit(run_in_qgis("benchmarks.interface:tour", *(sys.argv[1:] or ["accurate"])))
