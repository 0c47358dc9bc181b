#!/usr/bin/env bash
# Installs qemu, an arm64 Python and the arm64 LiteRT under $LITEPICK_RIGS/arm. tests/support/arm.py runs them.
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=.ci/rigs/debian_root.sh
source "$here/../debian_root.sh"

rig=$RIGS/arm
apt_install gcc libc6-dev debian-archive-keyring

# unpack FOLDER ARCHITECTURE PACKAGE... unpacks Debian 12's packages and all that they depend on, and installs nothing.
# The release is fixed because its qemu can load plugins, and Debian 13's cannot.
unpack() {
    local folder=$1 architecture=$2 state=$rig/apt package
    shift 2
    mkdir -p "$state"/{lists,archives}/partial "$folder"
    touch "$state/status"
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $(debian_mirror) bookworm main" >"$state/sources.list"
    local options=(
        -qq -o "APT::Architecture=$architecture" -o "APT::Architectures=$architecture" -o APT::Sandbox::User=root
        -o "Dir::State=$state" -o "Dir::State::status=$state/status" -o "Dir::Cache=$state"
        -o "Dir::Etc::SourceList=$state/sources.list" -o Dir::Etc::SourceParts=-
    )
    apt-get "${options[@]}" update
    apt-get "${options[@]}" install --download-only --no-install-recommends "$@"
    for package in "$state"/archives/*.deb; do
        dpkg-deb -x "$package" "$folder"
    done
    rm -r "$state"
}

# describe_core NAME PART_NUMBER makes the folder in which qemu looks for a file before it takes this machine's.
# XNNPACK reads the core's part number from /proc, and chooses the kernels that are tuned for it.
describe_core() {
    local folder=$rig/cores/$1 list
    mkdir -p "$folder"/{proc,sys/devices/system/cpu}
    ln -s ../../root/{lib,usr} "$folder"
    printf 'processor\t: 0\nCPU implementer\t: 0x41\nCPU architecture: 8\nCPU variant\t: 0x0\nCPU part\t: %s\nCPU revision\t: 0\n\n' \
        "$2" >"$folder/proc/cpuinfo"
    for list in possible present online kernel_max; do
        echo 0 >"$folder/sys/devices/system/cpu/$list"
    done
}

if [[ ! -e $rig/.installed ]]; then
    rm -rf "$rig"
    unpack "$rig/qemu" amd64 qemu-user
    unpack "$rig/root" arm64 python3.11 libstdc++6
    # This is the release of LiteRT that an Android app gets by default.
    python -m uv pip install --quiet --target "$rig/root/usr/lib/python3/dist-packages" --only-binary :all: \
        --python-version 3.11 --python-platform aarch64-manylinux_2_28 --constraint <(grep ^numpy= constraints.txt) \
        ai-edge-litert==1.4.0

    describe_core a53 0xd03
    describe_core a76 0xd0b
    describe_core i8mm 0xd47  # the Cortex-A710
    touch "$rig/.installed"
fi

gcc -O2 -shared -fPIC -o "$rig/count_instructions.so" "$here/count_instructions.c"
