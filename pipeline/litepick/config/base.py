"""The base class of all settings, and the field types that several of them use."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from litepick.core.deferred import DeferredModel
from litepick.core.errors import suggest

Share = Annotated[float, Field(ge=0, le=1)]
# Use it as `Annotated[Literal[...], Caseless]` to accept any letter case, since people type `NNAPI` and `INT8`.
Caseless = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Settings(DeferredModel):
    """Every field needs a default, so that a conf/ folder from an older release keeps working.

    A validator should raise `ValueError`. The user sees its message after the full name of the setting.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, protected_namespaces=())

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no setting {key!r}. {suggest(str(key), cls.model_fields)}")
        return values

    def watched_files(self) -> list[Path]:
        """Returns the files and folders named in these settings that can change a result. DVC does not track them."""
        return []
