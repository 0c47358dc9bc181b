"""Runs the `convert` and `coreml` stages on a model, and reads back what they wrote."""

import numpy as np

from litepick.config.coreml import CoreMlSettings
from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import ArtifactFolder
from litepick.records.prepared import PreparedSource
from litepick.records.rows import Rows
from litepick.stages.convert import prepare_source
from litepick.tflite.reader import read_graph
from litepick.tflite.session import Session
from litepick.variants.coreml.build import CoreMl
from litepick.variants.parents import Parent


class Lent:
    """A worker that outlives its `with` block."""

    def __init__(self, worker):
        self.worker = worker

    def __enter__(self):
        return self.worker

    def __exit__(self, *_):
        pass


class Converted:
    def __init__(self, path, folder, **settings):
        as_text = {key: str(value) if hasattr(value, "parent") else value for key, value in settings.items()}
        self.settings = ModelSettings(path=str(path), **as_text)
        self.folder = folder
        self.coreml_folder = folder.root.with_name(f"{folder.root.name}_coreml")
        self.source = prepare_source(self.settings, SampleSettings(), folder)
        self.entry_point = self.source.main_entry_point
        self.entry_folder = folder.entry_point(self.entry_point.signature)

    @property
    def ops(self):
        return {node.op for subgraph in read_graph(self.folder.model).subgraphs for node in subgraph.nodes}

    def tflite_error(self):
        return np.max(list(self.tflite_errors().values()))

    def tflite_errors(self):
        session = Session(self.folder.model, self.entry_point.signature)
        return self._errors([session.run(row) for row in Rows(self.entry_folder.evaluation)])

    def coreml(self, *names):
        """Builds variants named as in conf/coreml, such as `mlpackage_fp16`."""
        builder = CoreMl({name: settings_of(name) for name in names}, self.settings.timeout_s)
        prepared_source = PreparedSource.read(self.folder)
        return {
            built.name: built
            for built in builder.apply(Parent.converted(prepared_source), prepared_source, self.coreml_folder)
        }

    def coreml_error(self, name):
        return self._error(list(Rows(ArtifactFolder(self.coreml_folder / name).outputs)))

    def reference_error(self, model):
        """Against what the model gave in the process that built it, found again by each row's inputs."""
        name, samples = next(iter(model["samples"].items()))
        places = [
            next(place for place, sample in enumerate(samples) if np.array_equal(sample, row[name][0]))
            for row in Rows(self.entry_folder.evaluation)
        ]
        return self._error([{key: values[[place]] for key, values in model["outputs"].items()} for place in places])

    def _error(self, rows):
        return np.max(list(self._errors(rows).values()))

    def _errors(self, rows):
        """By output, the largest difference from the reference, as a share of that output's largest value.

        An output that is always 0, such as an untrained model's top class, gets the difference itself.
        """
        reference = list(Rows(self.entry_folder.reference))[: len(rows)]
        assert rows and rows[0].keys() == reference[0].keys()
        errors = {}
        for name in rows[0]:
            found, expected = (np.array([row[name] for row in side], np.float64) for side in (rows, reference))
            assert found.shape == expected.shape
            errors[name] = np.abs(found - expected).max() / (np.abs(expected).max() or 1)
        return errors


def settings_of(variant):
    """For a name in conf/coreml, such as `mlpackage_fp16`."""
    return CoreMlSettings(**dict(zip(("format", "weights"), variant.split("_"), strict=False)))


def names(tensors):
    return [tensor.name for tensor in tensors]
