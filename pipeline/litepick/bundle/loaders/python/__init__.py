"""Runs the model that the manifest.json beside this file describes. It needs ai-edge-litert and numpy.

    with LitepickModel("path/to/dist/linux") as model:
        print(model.step["delegate"], model.skipped)
        outputs = model.run({"image": image})
        best = model.classify(PIL.Image.open("cat.jpg"))[0]  # if the manifest describes a picture and has labels
    LitepickModel.tune("path/to/dist/linux")  # optional: later loads then use the fastest step

`classify` and `embed` also take a text or sound, `detect` finds boxes in a picture, and `generate` writes a text, if
the manifest describes such a model. Pictures need Pillow, and texts need tokenizers.

A step is one way to run the model: a file, a delegate and the delegate's options. The manifest lists a chain of steps,
which a load tries in order. It may also list trials, which are steps that are used only if `tune` finds them faster.

litepick writes this file, and it is the same for every model.
"""

from typing import Any

from numpy.typing import NDArray

Json = dict[str, Any]
Tensors = dict[str, NDArray[Any]]


class LoadError(Exception):
    """The manifest cannot be used, or no step of its chain works."""
