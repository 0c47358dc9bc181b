"""Makes sound files, and tiny models that tell a low tone from a high one."""

import flatbuffers
import numpy as np
import soundfile

from litepick.config.model import ModelSettings
from litepick.config.samples import SampleSettings
from litepick.core.layout import SourceFolder
from litepick.stages.convert import prepare_source
from tests.support.graphs import Net, build_model

RATE, LENGTH = 8000, 800
TONES = {"high": 1500, "low": 500}


def tone(hertz, rate=RATE, seconds=LENGTH / RATE, loudness=0.5):
    """The tone fades in and out, so that resampling does not ring at its ends."""
    times = np.arange(round(rate * seconds)) / rate
    return loudness * np.sin(2 * np.pi * hertz * times) * np.sin(np.pi * times / seconds) ** 2


def save(path, values, rate=RATE, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, values, rate, **options)
    return path.parent


def tone_folders(folder, count=12, **options):
    for name, hertz in TONES.items():
        for number in range(count):
            values = tone(hertz, loudness=0.2 + 0.5 * number / count, **options)
            save(folder / name / f"secret{number}.wav", values, options.get("rate", RATE))
    return folder


def tone_model(full_scale=1, shape=(1, LENGTH), stated_rate=None):
    """Scores each tone by its amplitude. Sound that is far quieter than `full_scale` always gets the first class."""
    net = Net()
    filters = np.stack([tone(hertz) for hertz in TONES.values()]) / full_scale
    inputs = [net.input("sound", shape), net.constant(filters.astype(np.float32))]
    amplitudes = net.op("FULLY_CONNECTED", [*inputs, net.constant(np.array([1, 0], np.float32))], [1, 2])
    net.output("scores", net.op("SOFTMAX", [amplitudes], beta=1.0))
    return build_model([net], {"TFLITE_METADATA": _audio_metadata(stated_rate)} if stated_rate else None)


def convert_with_sound(model, samples, sound, **settings):
    """Prepares the source in a folder beside the model, and returns its entry point."""
    model_settings = ModelSettings(path=str(model), samples=str(samples), **settings)
    source = prepare_source(model_settings, SampleSettings(sound=sound), SourceFolder(model.parent / "source"))
    return source.main_entry_point


def _audio_metadata(rate):
    """Writes what YAMNet's metadata says about its input. The numbers are positions in metadata_schema.fbs."""
    builder = flatbuffers.Builder()

    def table_with_list(field, item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return table_with(field, builder.EndVector())

    def table_with(field, offset):
        builder.StartObject(field + 1)
        builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        return builder.EndObject()

    builder.StartObject(2)
    builder.PrependUint32Slot(0, rate, 0)
    builder.PrependUint32Slot(1, 1, 0)
    properties = builder.EndObject()
    builder.StartObject(2)
    builder.PrependUint8Slot(0, 4, 0)
    builder.PrependUOffsetTRelativeSlot(1, properties, 0)
    tensor = table_with(3, builder.EndObject())
    builder.Finish(table_with_list(3, table_with_list(2, tensor)), b"M001")
    return bytes(builder.Output())
