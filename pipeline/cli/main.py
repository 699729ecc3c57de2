"""The entry point. Commands import heavy modules when they run, to keep `--help` fast."""

import gc
import logging
import signal
import sys

import typer

from catfit.cli import prediction_commands, run_commands, search_commands, trial_commands
from catfit.cli.signals import handle_stop_signal, received_signals
from catfit.errors import CatfitError, InputError

app = typer.Typer(
    help="Fit Bayesian models of human category learning to human data.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(search_commands.fit)
app.command()(search_commands.compare)
app.command()(search_commands.recover)
app.command("map")(search_commands.map_patterns)
app.command()(trial_commands.simulate)
app.command()(prediction_commands.predict)
app.command()(trial_commands.init)
app.command()(trial_commands.describe)
app.command()(trial_commands.observe)
app.command()(run_commands.reproduce)
app.command()(run_commands.report)
app.command()(run_commands.models)
app.command()(run_commands.ui)
app.command()(run_commands.sync)


def main() -> None:
    """Run the command line, and turn expected errors and signals into exit codes."""
    logging.getLogger("catfit").addHandler(logging.StreamHandler())
    logging.getLogger("catfit").setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, handle_stop_signal)
    # Imports create many long-lived objects, which the collector would scan repeatedly.
    gc.set_threshold(200_000)
    try:
        app(prog_name="catfit")
    except CatfitError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # skips the final collection at exit
        if received_signals:
            sys.exit(128 + received_signals[0])
