"""Imports coremltools without the training frameworks, which it would load wherever they are installed."""

from litepick.core.importing import quick_imports
from litepick.variants.coreml.bulk_weights import store_weights_in_bulk

_FRAMEWORKS = "tensorflow torch torchvision torchaudio torchao executorch transformers sklearn xgboost"

with quick_imports(hiding=_FRAMEWORKS.split()):
    import coremltools as ct
    from coremltools.converters import mil
    from coremltools.converters.mil import Builder as mb
    from coremltools.converters.mil.backend.backend_helper import NameSanitizer
    from coremltools.converters.mil.frontend.milproto.load import load as load_program
    from coremltools.converters.mil.mil import types

store_weights_in_bulk(ct.models.neural_network.NeuralNetworkBuilder)

__all__ = ["NameSanitizer", "ct", "load_program", "mb", "mil", "types"]
