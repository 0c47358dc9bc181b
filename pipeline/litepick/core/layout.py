"""Says where a project keeps its files, relative to the folder that holds its dvc.yaml."""

import re
import zlib
from pathlib import Path

PARAMS = Path("params.yaml")
CONF = Path("conf")
DVC_LOCK = Path("dvc.lock")
BASELINE = Path("baseline.json")
DIST = Path("dist")

BUILD = Path("build")
CONFIG = BUILD / "config"
SOURCE = BUILD / "source"
VARIANTS = BUILD / "variants"
COREML = BUILD / "coreml"
CHECK = BUILD / "check" / "check.json"
INDEX = BUILD / "check" / "index.json"  # lists the variants that are worth measuring on a device
COMPILED = BUILD / "check" / "compiled"
FLOAT32_COPIES = BUILD / "check" / "no_fp16"  # copies of files, without the request for fp16 arithmetic
RESULTS = BUILD / "results"
SELECTION = BUILD / "selection.json"
BUNDLE = BUILD / "bundle"
REVIEW = BUILD / "review"
SUMMARY = REVIEW / "summary.json"
TRACKED = BUILD / "tracked.json"  # holds the id of the MLflow run
LOGS = BUILD / "logs"
SET_ASIDE = BUILD / "set_aside"  # files that were in the way and may be the user's; litepick never clears it

# This folder holds what must outlive a stage that DVC reruns, such as unfinished measurements and MLflow runs that
# are still to be logged. Neither git nor DVC stores it.
STATE = Path(".litepick")
KEPT_CONVERSION = STATE / "conversion"  # the last conversion, which a rerun of `convert` may reuse

MANIFEST_NAME = "manifest.json"
SCHEMA_NAME = "manifest.schema.json"
REPORT_NAME = "report.html"
FINGERPRINT_NAME = "fingerprint.json"  # has hashes of the model, samples and settings that a bundle was made from

_MAX_SIGNATURE_CHARACTERS = 64  # how much of a signature goes into the name of its folder


def result_file(target: str) -> Path:
    return RESULTS / f"{target}.json"


class StressFolder:
    """Holds made-up inputs and the source model's outputs on them, both as `records.rows.Rows`.

    The folder does not exist if no such inputs were made.
    """

    def __init__(self, root: Path) -> None:
        self.name = root.name
        self.inputs = root / "inputs"
        self.reference = root / "reference"


class EntryPointFolder:
    """Holds one entry point's samples, references and ranges. The folders of samples are `records.rows.Rows`."""

    def __init__(self, root: Path, model: Path) -> None:
        self.root = root
        self.model = model  # the converted .tflite, which all the entry points share
        self.evaluation = root / "evaluation"
        self.calibration = root / "calibration"
        self.reference = root / "reference"  # the source model's outputs on `evaluation`
        # The source's outputs when its state is carried from row to row. A model without state has none.
        self.stream_reference = root / "stream_reference"
        self.pushed = StressFolder(root / "pushed")  # inputs that are pushed beyond the samples' range
        self.borderline = StressFolder(root / "borderline")  # inputs that lie between two classes
        self.pushed_calibration = root / "pushed_calibration"  # pushed inputs to calibrate on; may be absent
        self.labels = root / "labels.npy"  # one per row of `evaluation`; absent without labels
        self.ranges = root / "ranges.json"  # absent when nothing can be calibrated


class TextsFolder:
    """Holds the samples on which a generator's whole loop is judged."""

    def __init__(self, root: Path) -> None:
        self.inputs = root / "inputs"  # `records.rows.Rows` for the first entry point
        self.reference = root / "reference"  # the source's texts, as rows of `records.source_texts.SourceText`
        self.labels = root / "labels.json"  # for each sample, the right text or null


class SourceFolder:
    """Holds what `convert` writes."""

    def __init__(self, root: Path = SOURCE) -> None:
        self.root = root
        self.record = root / "source.json"
        self.model = root / "model.tflite"
        self.texts = TextsFolder(root / "texts")  # only a generator has this

    def entry_point(self, signature: str) -> EntryPointFolder:
        # A signature may be any text. The checksum keeps apart two signatures that get the same safe name.
        safe_name = re.sub(r"[^A-Za-z0-9_]", "_", signature)[:_MAX_SIGNATURE_CHARACTERS]
        name = f"{safe_name}_{zlib.crc32(signature.encode()):08x}"
        return EntryPointFolder(self.root / "entry_points" / name, self.model)


class ArtifactFolder:
    """Holds what `quantize` or `coreml` writes for one variant."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.record = root / "artifact.json"
        self.outputs = root / "outputs"  # Core ML only: `Rows` of the saved file's outputs, where it was run

    def outputs_on(self, stress: StressFolder) -> Path:
        """Returns the folder for a Core ML file's outputs on the stress rows. A float32 file has none."""
        return self.outputs / stress.name

    def ranges_of(self, entry_point: EntryPointFolder) -> Path:
        """Returns the file for the entry point's calibration ranges in this folder's graph.

        The file exists only if that graph is a rewritten one.
        """
        return self.root / f"ranges_{entry_point.root.name}.json"
