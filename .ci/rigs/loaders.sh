#!/usr/bin/env bash
# Compiles the Kotlin and Swift loaders with the real compilers, and runs all the loaders on real bundles.
# It also runs the bundle's build files, and links the Android sample's manifest.
set -euo pipefail
source .ci/rigs/debian_root.sh

apt_install libandroid-json-java util-linux junit4 zip ruby proguard-cli
# Only Debian sid has Swift 6.2, which is the first release that can put a whole app on the main actor.
# Its aapt2 and Android resources are also recent enough to know <uses-native-library>.
debian_root "$RIGS/swift-sid" sid swiftlang swiftlang-dev libc6-dev g++ aapt android-framework-res

# The sample app is compiled against Android's own classes. Their package is only unpacked, because installing it
# would bring in the rest of the SDK.
if [[ ! -e $RIGS/android-23/.installed ]]; then
    chroot "$RIGS/swift-sid" sh -ec 'cd /tmp; apt-get update -qq; apt-get download -qq libandroid-23-java'
    dpkg -x "$RIGS"/swift-sid/tmp/libandroid-23-java_*.deb "$RIGS/android-23"
    rm "$RIGS"/swift-sid/tmp/libandroid-23-java_*.deb
    touch "$RIGS/android-23/.installed"
fi

# Android's manifest merger is packaged with an old Android Gradle plugin, so these packages are only unpacked too.
if [[ ! -e $RIGS/manifest-merger/.installed ]]; then
    chroot "$RIGS/swift-sid" sh -ec 'mkdir -p /tmp/merger; cd /tmp/merger; apt-get update -qq; apt-get download -qq "$@"' \
        download libgradle-android-plugin-java libandroid-tools-{common,sdklib}-java libguava-java libgoogle-gson-java
    for package in "$RIGS"/swift-sid/tmp/merger/*.deb; do dpkg -x "$package" "$RIGS/manifest-merger"; done
    rm -r "$RIGS/swift-sid/tmp/merger"
    touch "$RIGS/manifest-merger/.installed"
fi

if [[ ! -e $RIGS/kotlin/.installed ]]; then
    rm -rf "$RIGS/kotlin"
    nice micromamba create -qy -p "$RIGS/kotlin" --override-channels -c conda-forge kotlin=2.3 gradle=9 openjdk=17
    touch "$RIGS/kotlin/.installed"
fi

# This environment has only what a user of the Python loader installs.
python -m venv --clear --without-pip "$RIGS/bare"
uv pip install --quiet --python "$RIGS/bare/bin/python" --constraint constraints.txt ai-edge-litert numpy

# MediaPipe checks that the shipped files' metadata can be read. It links to OpenGL even when it runs on the CPU.
if [[ ! -e $RIGS/mediapipe/.installed ]]; then
    python -m venv --clear --without-pip "$RIGS/mediapipe"
    uv pip install --quiet --python "$RIGS/mediapipe/bin/python" 'mediapipe==1.5.*'
    touch "$RIGS/mediapipe/.installed"
fi
apt_install libegl1 libgles2 libgl1 libglib2.0-0

# OpenVINO's CPU device stands in for an NPU. LiteRT's plugin links to exactly this release.
# --no-deps leaves out OpenVINO's telemetry.
if [[ ! -e $RIGS/openvino/.installed ]]; then
    uv pip install --quiet --no-deps --target "$RIGS/openvino" openvino==2026.3.1
    touch "$RIGS/openvino/.installed"
fi

# The JVM's optimizing compiler is turned off, because no JVM here runs long enough to gain from it.
JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1 python -m pytest -m rig tests/rigs/loaders "$@"
