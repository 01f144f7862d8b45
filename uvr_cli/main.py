"""The `uvr` command. Commands import their work when they run, so that `--help` answers at once."""

import gc

import click

from uvr_cli.check import check
from uvr_cli.import_ import import_
from uvr_cli.promote import promote
from uvr_cli.retrain import retrain
from uvr_cli.rollback import rollback
from uvr_cli.score import score
from uvr_cli.serve import delete_user, serve
from uvr_cli.simulate import simulate
from uvr_cli.status import status
from uvr_cli.sweep import sweep
from uvr_core.errors import UvrError

# At Python's 700, collecting garbage while torch, MLflow and Flyte are imported takes two seconds.
GC_THRESHOLD = 100_000


class Commands(click.Group):
    """Prints a user's mistake as a message, without a traceback."""

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except UvrError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=Commands)
@click.version_option(package_name="uvr")
def main() -> None:
    """Train, gate and serve a store ranker for each country of a delivery marketplace."""
    if click.get_current_context().invoked_subcommand != "serve":  # where short pauses matter more
        gc.set_threshold(GC_THRESHOLD)


main.add_command(simulate)
main.add_command(check)
main.add_command(import_)
main.add_command(retrain)
main.add_command(serve)
main.add_command(delete_user)
main.add_command(status)
main.add_command(promote)
main.add_command(rollback)
main.add_command(score)
main.add_command(sweep)
