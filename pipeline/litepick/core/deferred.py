"""A pydantic model that is built on first use, so that importing it costs little."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class DeferredModel(BaseModel):
    model_config = ConfigDict(defer_build=True)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # By default pydantic reads the local variables of the code that first uses the model. Inside some
        # comprehensions, that crashes Python 3.13.0.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)
