"""Every error that wardwatch raises on purpose."""


class WardwatchError(Exception):
    """The base of every error that wardwatch raises on purpose. Its text is fit to show to a user."""


class InputError(WardwatchError, ValueError):
    """Something given to be scored cannot be used."""


class UnknownInputError(InputError):
    """A name that is neither a built-in input nor a declared one."""


class InvalidValueError(InputError):
    """A value that is unreadable, in a wrong unit, or not physiologically possible."""


class UnitError(InvalidValueError):
    """A value whose unit is missing, unknown, or not one of its input's."""


class ImpossibleValueError(InvalidValueError):
    """A value that is not physiologically possible."""


class ModelError(WardwatchError):
    """A model is unknown, damaged, contradictory, or in a newer format."""


class SettingsError(WardwatchError, ValueError):
    """A site's settings are unreadable or contradictory."""


class MissingExtraError(WardwatchError):
    """An optional part of wardwatch is not installed."""

    def __init__(self, job: str, extra: str) -> None:
        super().__init__(f"{job} needs the '{extra}' extra: in wardwatch's folder, run pip install '.[{extra}]'")
