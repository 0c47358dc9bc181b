"""The source file that goes into each platform's folder, the same for every model.

An app copies one file, so the parts in kotlin/ and swift/ are joined into one, and may use what is private in another.
"""

from dataclasses import dataclass
from pathlib import Path

from litepick.config.runtime_names import uses_compiled_model
from litepick.records.names import Platform

ALSO_DEPENDS_ON = ("**/*",)  # for the stages' fingerprints
_HERE = Path(__file__).parent


@dataclass(frozen=True)
class LoaderSource:
    name: str
    parts: tuple[Path, ...]

    def text(self) -> str:
        """With Unix line ends, and with the imports of all parts where the first part has its own."""
        texts = [part.read_text("utf-8") for part in self.parts]
        if len(texts) == 1:
            return texts[0]
        lines = "\n".join(texts).splitlines()
        imports = {line for line in lines if line.startswith("import ")}
        start = min(map(lines.index, imports))
        code = [line for line in lines[start:] if line not in imports]
        return "\n".join([*lines[:start], *sorted(imports), *code, ""]).replace("\n\n\n", "\n\n")


def _joined(suffix: str, folder: str, *runtime: str) -> LoaderSource:
    names = ["Model", "Manifest", "Device", "Start", "Engine", "Interpreter", *runtime, "SelfCheck"]
    names += ["Timing", "Tuning", "TuningState", "Pictures", "Tensors", "Helpers"]
    return LoaderSource(f"LitepickModel.{suffix}", tuple(_HERE / folder / f"{name}.{suffix}" for name in names))


def loader_for(platform: Platform, runtime: str | None = None) -> LoaderSource:
    """`runtime` is the app's, as a plan names it."""
    if platform == "android":
        return _joined("kt", "kotlin", "CompiledModel" if runtime and uses_compiled_model(runtime) else "Delegates")
    if platform == "ios":
        return _joined("swift", "swift", "CoreML")
    return LoaderSource("litepick_model.py", (_HERE / "litepick_model.py",))
