"""`wardwatch check`."""

import typer

from wardwatch.adapters.cli import options, reading, terminal
from wardwatch.adapters.cli.live_ward import ward_settings
from wardwatch.engine.errors import WardwatchError


def check(config: options.Config = None, db: options.Db = None, fhir: options.Fhir = None) -> None:
    """Test the settings against the server and the database, and list unmapped codes and units. Sends nothing."""
    settings = ward_settings(config, fhir={"url": fhir}, ward={"database": db})
    from wardwatch.adapters.cli.check_steps import STEPS

    # Every step runs, so that one run shows all that is wrong.
    exit_code = 0
    for title, step in STEPS.items():
        try:
            terminal.say(f"{title}: {step(settings)}")
        except (WardwatchError, OSError) as error:
            terminal.say(f"{title}: FAILED: {error}", bold=True)
            exit_code = reading.NOTHING_DONE
    raise typer.Exit(exit_code)
