"""A real check of the tiny generator with spelled-out timings, as a summary or as a manifest."""

from dataclasses import dataclass

from litepick.records.check import Check
from litepick.records.generation import DECODE
from litepick.report.summary import summarize
from tests.support import results
from tests.support.generators import TinyGenerator, check_generator, prepare_generator


@dataclass
class CheckedGenerator:
    check: Check

    @classmethod
    def build(cls, root, kind):
        return cls(check_generator(root, prepare_generator(root, TinyGenerator(kind))))

    def on_phone(self, first=20.0, decode=2.0, *, gpu=None, device=None, yardsticks=None, **figures):
        """Times both entry points on XNNPACK, and with `gpu` the first one on the GPU too.

        `yardsticks` gives the machine's slowness while each entry point was timed, as the host records it.
        """
        own, later = (results.timed("fp32", "xnnpack", ms, **figures) for ms in (first, decode))
        if yardsticks:
            own, later = map(_with_yardstick, (own, later), yardsticks)
        on_gpu = [results.timed("fp32", "gpu", gpu, share=1, **figures)] if gpu else []
        result = results.a_result("pixel", self.check, device or results.a_phone(), [own, *on_gpu])
        return result.model_copy(update={"entry_points": {DECODE: [later]}})

    def with_core_ml_encoder(self):
        accuracy = results.an_accuracy().model_copy(update={"top1": None, "source_top1": None, "detail": "error 1%"})
        encoder = results.a_variant("mlmodel", format="mlmodel", accuracy=accuracy)
        variants = self.check.variants | {"mlmodel": encoder}
        return CheckedGenerator(self.check.model_copy(update={"variants": variants}))

    def on_iphone_with_core_ml(self):
        result = self.on_phone(200, device=results.an_iphone())
        measurements = [*result.measurements, results.timed("mlmodel", "coreml_native", 5, compute_units="cpu_only")]
        return result.model_copy(update={"measurements": measurements})

    def summary(self, *found, **policy):
        return summarize(results.a_selection(self.check, found, **policy), self.check, list(found))

    def manifest(self, *found, platforms=("android",)):
        manifest = results.a_manifest(self.check, found, platforms=platforms)
        return manifest.model_copy(update={"schema_version": 2})


def _with_yardstick(measurement, yardstick):
    rounds = [
        one.model_copy(update={"best_ms": one.typical_ms * 0.98, "yardstick_ms": yardstick})
        for one in measurement.rounds
    ]
    return measurement.model_copy(update={"rounds": rounds})
