"""Finds the role of each output of the source, which says what the output means to the app."""

from litepick.accuracy.recognition import Clues, find_roles
from litepick.accuracy.scores import read_labels
from litepick.config.model import ModelSettings
from litepick.core.errors import ConfigError, suggest
from litepick.core.layout import EntryPointFolder
from litepick.records.detector import Detector
from litepick.records.roles import DetectionList, Roles
from litepick.records.rows import Rows
from litepick.records.source import SampleInfo, TensorSpec
from litepick.tflite.heads import heads_of
from litepick.tflite.reader import read_graph


def require_known_outputs(model: ModelSettings, outputs: list[TensorSpec]) -> None:
    names = [spec.name for spec in outputs]
    for name in model.outputs:
        if name not in names:
            raise ConfigError(f"model.outputs names {name!r}, which is no output of the model. {suggest(name, names)}")


def roles_of(
    folder: EntryPointFolder,
    signature: str,
    model: ModelSettings,
    info: SampleInfo,
    class_names: list[str] | None,
    detector: Detector | None = None,
) -> Roles:
    # Over a stream, a model with state gives the values that the app will see.
    reference = Rows(folder.stream_reference if folder.stream_reference.exists() else folder.reference)
    heads = heads_of(read_graph(folder.model), signature)
    listed = DetectionList.of(detector) if detector else None
    clues = Clues(heads, len(class_names or ()), set(info.state.values()), model.outputs, listed)
    return find_roles(reference, Rows(folder.evaluation).without(info.state), read_labels(folder.labels), clues)


def with_role(spec: TensorSpec, roles: Roles) -> TensorSpec:
    names = roles.names(spec.name)
    return spec.model_copy(update={"role": names[0], "other_roles": names[1:]}) if names else spec
