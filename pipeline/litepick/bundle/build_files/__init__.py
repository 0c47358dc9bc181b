"""The files that add a bundle to an app's build: scripts, keep rules and entries for the Android manifest.

Android apps compile the bundle's folder as Kotlin source, so the Gradle script is in Groovy. A `.kts` file would be
taken for one of the app's sources.
"""

from pathlib import Path
from xml.etree import ElementTree

from litepick.records.manifest import Declarations
from litepick.records.names import Platform

ALSO_DEPENDS_ON = ("**/*",)  # for the stages' fingerprints
_SAME_FOR_EVERY_MODEL = {"android": ("litepick.gradle", "litepick.pro"), "ios": ("litepick.rb", "litepick_copy.py")}
_ANDROID_NAMESPACE = "http://schemas.android.com/apk/res/android"


def build_files(platform: Platform, app: Declarations) -> dict[str, str]:
    """Returns the text of each file, by its name in the platform's folder."""
    names = _SAME_FOR_EVERY_MODEL.get(platform, ())
    files = {name: (Path(__file__).parent / name).read_text("utf-8") for name in names}
    if platform == "android":
        files["litepick-manifest.xml"] = _android_manifest(app)
    return files


def _android_manifest(app: Declarations) -> str:
    root = ElementTree.Element("manifest", {"xmlns:android": _ANDROID_NAMESPACE})
    application = ElementTree.SubElement(root, "application")
    for name in app.native_libraries:
        ElementTree.SubElement(application, "uses-native-library", {"android:name": name, "android:required": "false"})
    ElementTree.indent(root, "    ")
    return ElementTree.tostring(root, encoding="unicode") + "\n"
