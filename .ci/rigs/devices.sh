#!/usr/bin/env bash
# Tests the runners against a real adbd, a real sshd and a real benchmark_model, all from Debian. Needs root.
# Arguments go to pytest.
set -euo pipefail
# shellcheck source=.ci/rigs/debian_root.sh
source .ci/rigs/debian_root.sh

root=$RIGS/devices
apt_install openssh-client iproute2 util-linux
# forky is the first release with TensorFlow Lite. mksh is Android's shell.
debian_root "$root" forky adb adbd openssh-server mksh g++ make patch pkgconf xz-utils libseccomp-dev \
    lib{tensorflow-lite,xnnpack,absl,cpuinfo,eigen3,farmhash,fp16,gemmlowp,neon-2-sse,pthreadpool,ruy}-dev

mkdir -p "$root/build"
for file in .ci/rigs/devices/{Makefile,*.c,*.cc} tests/rigs/devices/phone/*.c; do
    # Only changed files are copied, so that make does not rebuild the others.
    cmp -s "$file" "$root/build/${file##*/}" || cp "$file" "$root/build/"
done
LC_ALL=C TMPDIR=/tmp nice chroot "$root" make -C /build -j"${RIG_JOBS:-$(nproc)}" >>"$root.log" 2>&1 ||
    { tail -n 30 "$root.log" >&2; exit 1; }

# adbd is a root shell with no authentication, on every interface. So it, the adb server, sshd and the tests get
# a network with nothing but loopback, and no vsock. When the tests end, the namespaces take every process with them.
export LITEPICK_DEVICE_RIG=$root
exec unshare --net --mount --pid --fork --kill-child --mount-proc \
    "$root/build/deny_vsock" bash .ci/rigs/devices/enter.sh "$@"
