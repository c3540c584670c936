"""Settings that tune how a run is computed, never what it finds."""

from typing import TypeVar

from pydantic import NonNegativeInt, PositiveInt, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from cellsight.core.errors import InputError

S = TypeVar("S", bound=BaseSettings)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="CELLSIGHT_", frozen=True, env_ignore_empty=True)

    cells_per_shard: PositiveInt = 8192
    crops_per_shard: PositiveInt = 100
    # The most cores that a run takes. Zero means all that the process may use.
    threads: NonNegativeInt = 0


def from_environment(kind: type[S]) -> S:
    try:
        return kind()
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"CELLSIGHT_{first['loc'][0]}".upper(), first["msg"].lower(), "See docs/commands.md"
        ) from None
