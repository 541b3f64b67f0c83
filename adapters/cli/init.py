"""`wardwatch init`."""

from pathlib import Path
from typing import Annotated

import typer

from wardwatch.adapters.cli import terminal
from wardwatch.adapters.cli.live_ward import DEFAULT_CONFIG
from wardwatch.engine.errors import SettingsError

_TEMPLATE = Path(__file__).with_name("wardwatch.toml")


def init(config: Annotated[Path, typer.Option(help="The file to write")] = DEFAULT_CONFIG) -> None:
    """Write a commented wardwatch.toml."""
    if config.exists():
        raise SettingsError(f"{config} is already there, and was left as it is")
    config.write_bytes(_TEMPLATE.read_bytes())
    terminal.say(f"Wrote {config}. Set your time zone and feed in it, then run `wardwatch check`.")
