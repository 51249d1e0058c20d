"""Learning curves, one panel for each stream."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from simulate.peers import Run
from simulate.scores import learning_curve
from simulate.streams import RatingStream, Stream

COLUMNS = 4
SKIPPED_SHARE = 0.05  # The first events' scores would set the scale for everything else.


def draw_curves(panels: list[tuple[Stream, dict[str, Run]]], path: Path) -> None:
    columns = min(COLUMNS, len(panels))
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(3.4 * columns, 2.6 * rows), layout="constrained")
    for position, (stream, runs) in enumerate(panels, 1):
        _draw_panel(figure.add_subplot(rows, columns, position), stream, runs)
    figure.savefig(path, dpi=90)


def _draw_panel(axes: Axes, stream: Stream, runs: dict[str, Run]) -> None:
    for position, (name, run) in enumerate(runs.items()):
        curve = learning_curve(stream, run.predictions)
        shown = np.linspace(SKIPPED_SHARE * len(curve), len(curve) - 1, 200).astype(int)
        axes.plot(shown + 1, curve[shown], label=name, linewidth=1 if position else 2.2)
    measure = "RMSE" if isinstance(stream, RatingStream) else "log loss"
    axes.set(title=stream.name, xlabel="events scored", ylabel=f"{measure} so far")
    axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(fontsize="x-small", frameon=False)
