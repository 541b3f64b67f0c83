"""The `[ward]` section: who is watched, with which models, and where it is stored."""

from typing import Annotated, Literal

from pydantic import Field

from wardwatch.adapters.settings.fields import Port, Seconds
from wardwatch.engine.models.folder import DEFAULT_MODEL
from wardwatch.engine.schema import Schema

FeedKind = Literal["laboratory", "vital_signs", "admissions"]


class WardSettings(Schema):
    """The settings of the live ward itself."""

    model: str = DEFAULT_MODEL
    # These are scored and stored beside it, and never acted on.
    silent_models: tuple[str, ...] = ()
    # `adults` watches everyone, and gives a risk to those whom the default model is for. `all` gives everyone one.
    cohort: Literal["adults", "covid", "all"] = "adults"
    # Either of these says who is watched, in place of `cohort`.
    group: Annotated[str, Field(pattern=r"^(Group|List)/[^/?#]+$")] | None = None
    patients: tuple[str, ...] = ()
    # This is a path for SQLite, a PostgreSQL URL, or a secret that holds one.
    database: str = "wardwatch.db"
    port: Port = 8080
    sweep_seconds: Seconds = 60
    # The alarm goes off when a kind of feed that the site sends has brought nothing new for this long.
    quiet_minutes: float = Field(default=180, gt=0, le=10**6)
    # This sets another limit for one kind of feed. With 0, that kind is not watched.
    quiet_minutes_by_feed: dict[FeedKind, Annotated[float, Field(ge=0, le=10**6)]] = Field(default_factory=dict)
    # Unmapped and refused results are kept this long, to be scored if the settings come to accept them.
    keep_unused_days: float = Field(default=14, gt=0, le=3660)
    # After this long, a monitor's unvalidated readings are thinned out to those that assessments and alerts rest on.
    keep_monitor_days: float | None = Field(default=None, ge=3, le=36500)
    # A patient who has left is erased once there has been no news of them for this long. By default nobody is.
    keep_discharged_days: float | None = Field(default=None, ge=1, le=36500)

    @property
    def names_model(self) -> bool:
        """Whether the site has named a model, which is then for everyone who is watched."""
        return "model" in self.model_fields_set

    @property
    def by_list(self) -> bool:
        """Whether a list of patients says who is watched, in place of `cohort`."""
        return bool(self.group or self.patients)
