"""Works out the libraries and the oldest OS version that a platform's chains and trials need."""

import re
from collections.abc import Collection

from litepick.backends import all_backends
from litepick.backends.backend import Backend
from litepick.config.runtime_names import full_version, uses_compiled_model
from litepick.records.chips import QUALCOMM, maker_of
from litepick.records.manifest import Declarations, Library, ShippedArtifact, all_steps_of, steps_of
from litepick.records.names import Platform
from litepick.records.plan import Plan, Step

# The releases that the loaders are written against.
_LITERT_VERSION = "1.4.1"
_SEPARATE_ACCELERATORS_SINCE = (2, 3)  # the first release of LiteRT 2 whose accelerators are separate libraries
_MAVEN_GROUP = "com.google.ai.edge.litert"
_QNN_RUNTIME = "com.qualcomm.qti:qnn-runtime"
# LiteRT 2 depends on this library to download AI packs, which the loader never does. It starts WorkManager with the
# app, and that is reported to crash apps that R8 has minified.
_AI_DELIVERY = "com.google.android.play:ai-delivery"
# The manifest of LiteRT 1's GPU API names no SDK version, so Android's build gives it the permissions of API level 1.
_GPU_API_PERMISSIONS = [
    "android.permission.READ_PHONE_STATE",
    "android.permission.READ_EXTERNAL_STORAGE",
    "android.permission.WRITE_EXTERNAL_STORAGE",
]
_AI_DELIVERY_PERMISSIONS = ["android.permission.FOREGROUND_SERVICE", "android.permission.FOREGROUND_SERVICE_DATA_SYNC"]
# Qualcomm's runtime has a pair of libraries for each version of its Hexagon processor.
_CHIPS_BY_HEXAGON_VERSION = {
    68: ("SM7325", "SM8350"),
    69: ("SM7450", "SM7475", "SM8450", "SM8475"),
    73: ("SM7550", "SM7675", "SM8550", "SM8635"),
    75: ("SM8650",),
    79: ("SM8750",),
    81: ("SM8845", "SM8850"),
}
# These are Qualcomm's compiler and its back ends for other processors. A compiled file needs none of them.
_UNUSED_QNN_FILES = ("libQnnHtpPrepare.so", "libQnnGpu*.so", "libQnnDsp*.so")
_SWIFT_POD_VERSION = "2.17.0"
_PYTHON_RUNTIME_VERSION = "2.3.0"
# The Flex libraries were never renamed or given LiteRT's numbers.
_ANDROID_FLEX = Library(name="org.tensorflow:tensorflow-lite-select-tf-ops", version="2.16.1")
_IOS_FLEX = Library(name="TensorFlowLiteSelectTfOps", version=_SWIFT_POD_VERSION)
# Nothing calls into the pod, so the linker would drop the code that registers its ops.
_IOS_FLEX_FRAMEWORKS = f"$(PODS_ROOT)/{_IOS_FLEX.name}/Frameworks/{_IOS_FLEX.name}.xcframework"
_LOAD_IOS_FLEX = f"{_IOS_FLEX_FRAMEWORKS}/ios-arm64/{_IOS_FLEX.name}.framework/{_IOS_FLEX.name}"
FLEX_ON_ANDROID = (
    f"The model needs {_ANDROID_FLEX.name} {_ANDROID_FLEX.version}, whose library is aligned to 4 kB. Google Play "
    "requires 16 kB. Replace the Flex ops, or build that library yourself."
)


def declarations(platform: Platform, plan: Plan, artifacts: Collection[ShippedArtifact]) -> Declarations:
    """Returns what the app must declare. A library that only the trials need is marked `for_trials`."""
    for_all_steps = _needed_by(all_steps_of(plan), platform, plan, artifacts)
    compiled = any(all_backends()[step.delegate].needs_compiled_file for step in steps_of(plan))
    for_chains = _needed_by(steps_of(plan), platform, plan, [file for file in artifacts if compiled or not file.soc])
    libraries = [
        library.model_copy(update={"for_trials": library not in for_chains.libraries})
        for library in for_all_steps.libraries
    ]
    return for_all_steps.model_copy(update={"libraries": libraries})


def _needed_by(
    steps: list[Step], platform: Platform, plan: Plan, artifacts: Collection[ShippedArtifact]
) -> Declarations:
    delegates = {step.delegate for step in steps}
    used = [backend for name, backend in sorted(all_backends().items()) if name in delegates]
    needed = [name for backend in used for name in backend.libraries.get(platform, ())]
    flex = any(artifact.flex_ops for artifact in artifacts)
    native = [name for backend in used for name in backend.native_libraries.get(platform, ())]
    if platform == "android" and plan.runtime and uses_compiled_model(plan.runtime):
        libraries = _compiled_model_libraries(plan.runtime, used) + _npu_libraries(plan.runtime, artifacts)
        return Declarations(
            min_os="24",
            libraries=libraries,
            native_libraries=native,
            unused_permissions=_AI_DELIVERY_PERMISSIONS,
            unused_native_files=_unused_qnn_files(artifacts),
        )
    if platform == "android":
        # The loader needs every delegate's libraries to compile. Those that no step uses may be `compileOnly`.
        known = [name for backend in all_backends().values() for name in backend.libraries.get(platform, ())]
        libraries = [
            Library(
                name=f"{_MAVEN_GROUP}:{name}", version=_LITERT_VERSION, compile_only=name not in ("litert", *needed)
            )
            for name in ("litert", *known)
        ]
        return Declarations(
            min_os="21",
            libraries=[*libraries, _ANDROID_FLEX] if flex else libraries,
            native_libraries=native,
            unused_permissions=_GPU_API_PERMISSIONS,
        )
    if platform == "ios":
        libraries = [Library(name=pod, version=_SWIFT_POD_VERSION) for pod in ("TensorFlowLiteSwift", *needed)]
        return Declarations(
            min_os="12.0",
            libraries=[*libraries, _IOS_FLEX] if flex else libraries,
            linker_flags=["-force_load", _LOAD_IOS_FLEX] if flex else [],
        )
    return Declarations(libraries=[Library(name="ai-edge-litert", version=_PYTHON_RUNTIME_VERSION)])


def _compiled_model_libraries(runtime: str, used: Collection[Backend]) -> list[Library]:
    """Returns the libraries for LiteRT 2.

    Its loader compiles without the accelerators' classes, so only the accelerators that a step uses are declared.
    """
    version = full_version(runtime)
    accelerators = [name for backend in used for name in backend.compiled_model_libraries]
    names = ["litert", *accelerators] if version >= _SEPARATE_ACCELERATORS_SINCE else ["litert"]
    release = ".".join(map(str, version))
    return [Library(name=f"{_MAVEN_GROUP}:{name}", version=release, excludes=[_AI_DELIVERY]) for name in names]


def _npu_libraries(runtime: str, artifacts: Collection[ShippedArtifact]) -> list[Library]:
    """Returns the NPU runtimes for the compiled files.

    The native libraries that they load from the phone need no declaration, because LiteRT's own Android manifest names
    them.
    """
    compilers = {maker: artifact.compiler for artifact in artifacts if (maker := maker_of(artifact.soc or ""))}
    version = ".".join(map(str, full_version(runtime)))
    names = sorted(f"{_MAVEN_GROUP}:litert-npu-runtime-{maker.package}" for maker in compilers)
    libraries = [Library(name=name, version=version, excludes=[_AI_DELIVERY]) for name in names]
    if compiler := re.search(r"(\d+)\.(\d+)\.(\d+)", compilers.get(QUALCOMM) or ""):
        # Qualcomm's runtime refuses a file from a later compiler, even by a patch number. Maven has only the releases
        # that end in .0, so round up to one.
        major, minor, patch = map(int, compiler.groups())
        libraries.append(Library(name=_QNN_RUNTIME, version=f"{major}.{minor + bool(patch)}.0"))
    return libraries


def _unused_qnn_files(artifacts: Collection[ShippedArtifact]) -> list[str]:
    """Returns the files of Qualcomm's runtime that the compiled files do not need.

    If a chip's Hexagon version is unknown, the libraries for every version are kept.
    """
    chips = {artifact.soc for artifact in artifacts if maker_of(artifact.soc or "") is QUALCOMM}
    if not chips:
        return []
    known = {chip for members in _CHIPS_BY_HEXAGON_VERSION.values() for chip in members}
    if not chips <= known:
        return list(_UNUSED_QNN_FILES)
    unused_versions = [version for version, members in _CHIPS_BY_HEXAGON_VERSION.items() if chips.isdisjoint(members)]
    return [*_UNUSED_QNN_FILES, *(f"libQnnHtpV{version}*.so" for version in unused_versions)]
