"""The `streampref` command. Subcommands import heavy libraries only when they run, so help is quick."""

import errno
from functools import wraps
from importlib import import_module
from typing import Any

import click

from streampref import __version__
from streampref.cli.startup import import_models, prepare_process
from streampref.core.errors import StreamprefError

COMMANDS = (
    "demo",
    "replay",
    "inspect",
    "export",
    "simulate",
    "produce",
    "consume",
    "resend",
    "serve",
    "rollback",
)
_WITHOUT_MODELS = ("simulate", "produce", "resend")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in COMMANDS and cmd_name not in self.commands:
            command = import_module(f"streampref.cli.{cmd_name}").command
            command.callback = _prepared(command.callback, compiles=cmd_name not in _WITHOUT_MODELS)
            self.add_command(command, cmd_name)
        return self.commands.get(cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (StreamprefError, OSError) as error:
            if isinstance(error, OSError) and error.errno == errno.EPIPE:
                raise  # click ends quietly when the reader of a pipe has had enough
            raise click.ClickException(_message(error)) from None


def _message(error: Exception) -> str:
    from streampref.cli.output import printable_lines

    named = isinstance(error, OSError) and error.filename
    text = f"{error.filename}: {error.strerror}" if named else str(error)  # type: ignore[attr-defined]
    return printable_lines(text)


def _prepared(callback: Any, compiles: bool) -> Any:
    @wraps(callback)
    def run(*args: Any, **kwargs: Any) -> Any:
        prepare_process()
        if compiles:
            import_models()
        from streampref.cli.output import prepare_streams

        prepare_streams()
        if not compiles:
            return callback(*args, **kwargs)
        from streampref.cli.rehearsal import rehearsed
        from streampref.core.jit.timing import announced

        with announced(), rehearsed():
            return callback(*args, **kwargs)

    return run


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="streampref")
def main() -> None:
    """Learn each person's preferences online from a few choices or ratings."""
