"""The progress bar, which is drawn only on a terminal."""

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from streampref.cli.output import errors


def progress_bar() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=errors,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not errors.is_terminal,
    )
