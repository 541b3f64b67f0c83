"""The live ward's settings and database, as a command opens them.

The `serve` extra may be missing, so whatever needs it is imported only when it is used.
"""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wardwatch.adapters.cli import reading
from wardwatch.adapters.settings import Settings
from wardwatch.engine.errors import MissingExtraError
from wardwatch.engine.models.folder import load
from wardwatch.engine.models.model import Model

if TYPE_CHECKING:
    from wardwatch.adapters.store.database import Database

DEFAULT_CONFIG = Path("wardwatch.toml")
_SERVE_EXTRA_MODULES = (
    "sqlalchemy",
    "alembic",
    "apscheduler",
    "httpx",
    "jwt",
    "fastapi",
    "httptools",
    "jinja2",
    "prometheus_client",
)


def require_serve_extra() -> None:
    """Raise `MissingExtraError` unless the `serve` extra is installed."""
    for module in _SERVE_EXTRA_MODULES:
        if not find_spec(module):
            raise MissingExtraError(f"The live ward (no {module})", "serve")


def saved_settings(config: Path | None, timezone: str | None) -> Settings:
    """Return the settings in the given file, or else those in the current folder's wardwatch.toml, if any."""
    if config is None and DEFAULT_CONFIG.exists():
        config = DEFAULT_CONFIG
    return reading.site_from(config, timezone)


def ward_settings(config: Path | None, timezone: str | None = None, **sections: dict[str, Any]) -> Settings:
    """Return the saved settings with the command's options on top.

    Each keyword names a section of the settings, and gives its options. An option that is None was not given.
    """
    require_serve_extra()
    fields = saved_settings(config, timezone).model_dump(exclude_unset=True)
    for section, options in sections.items():
        given = {name: value for name, value in options.items() if value is not None}
        if given:
            fields[section] = fields.get(section, {}) | given
    return Settings(**fields)


def ward_models(settings: Settings) -> list[Model]:
    """Load the model that drives alerts, and then the silent ones."""
    return [load(name) for name in (settings.ward.model, *settings.ward.silent_models)]


def with_inputs_of(models: Iterable[Model], settings: Settings) -> Settings:
    """Return the settings with the inputs that the models declare, so that results for those can be read."""
    for model in models:
        settings = settings.with_inputs(model.analytes.declarations)
    return settings


@contextmanager
def existing_database(settings: Settings) -> Iterator["Database"]:
    """Open the ward's database, whether or not it is being served. A missing one is an error, and is not created."""
    from wardwatch.adapters.store.database import Database

    with closing(Database(settings.ward.database, create=False)) as database:
        yield database
