"""A pydantic model that is built on first use, so that importing it costs little."""

from typing import Any

from pydantic import VERSION, BaseModel, ConfigDict

# Before 2.14, pydantic builds a model with no lock. While one thread builds it, another would get the parent class's
# serializer and validator, and silently lose fields. So those releases build every model on import.
_BUILDS_SAFELY_IN_THREADS = tuple(map(int, VERSION.split(".")[:2])) >= (2, 14)


class DeferredModel(BaseModel):
    model_config = ConfigDict(defer_build=_BUILDS_SAFELY_IN_THREADS)

    @classmethod
    def model_rebuild(cls, **options: Any) -> bool | None:
        # By default pydantic reads the local variables of the code that first uses the model. Inside some
        # comprehensions, that crashes Python 3.13.0.
        options["_parent_namespace_depth"] = 0
        return super().model_rebuild(**options)
