# shellcheck shell=bash
# Sourced by the rigs that need programs from another Debian release. Needs root.
#
#   debian_root FOLDER SUITE PACKAGE...    makes FOLDER a chroot of SUITE that has those packages
#   apt_install PACKAGE...                 installs on this machine whichever of them are missing
#
# Both do nothing when all is there already. RIGS is the folder in which rigs keep what they install.

RIGS="${LITEPICK_RIGS:-$HOME/.cache/litepick-rigs}"
mkdir -p "$RIGS"

apt_install() {
    local package missing=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    (
        flock 9  # rigs run side by side, and `apt-get update` does not wait for another
        apt-get -o DPkg::Lock::Timeout=600 update -qq
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -qq --no-install-recommends "${missing[@]}"
    ) 9>"$RIGS/apt.lock"
}

# Prints the Debian mirror that this machine's apt uses. If it uses none, debootstrap falls back to its own default.
debian_mirror() {
    # shellcheck disable=SC2016  # the placeholder is apt's
    apt-get indextargets --no-release-info --format '$(REPO_URI)' | grep '/debian/$' | head -n 1 || true
}

debian_root() {
    local root=$1 suite=$2 mirror
    shift 2
    # The stamps are written last, so that an interrupted step is done again.
    if [[ ! -e $root/.bootstrapped ]]; then
        apt_install debootstrap debian-archive-keyring
        mirror=$(debian_mirror)
        rm -rf --one-file-system "$root"
        # The last argument picks debootstrap's script for sid, because an older debootstrap has none for newer releases.
        nice debootstrap --variant=minbase "$suite" "$root" "$mirror" sid >"$root.log" 2>&1 ||
            { tail -n 20 "$root.log" >&2; return 1; }
        printf '#!/bin/sh\nexit 101\n' >"$root/usr/sbin/policy-rc.d"  # start no service
        chmod +x "$root/usr/sbin/policy-rc.d"
        touch "$root/.bootstrapped"
    fi
    cp --dereference --remove-destination /etc/resolv.conf /etc/hosts "$root/etc/"
    # The chroot uses this machine's mirror, so it also takes this machine's rule, if any, on that mirror's dates.
    apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date >"$root/etc/apt/apt.conf.d/dates"
    if [[ $(cat "$root/.packages" 2>/dev/null) != "$*" ]]; then
        DEBIAN_FRONTEND=noninteractive LC_ALL=C TMPDIR=/tmp nice chroot "$root" sh -ec \
            'dpkg --configure -a; apt-get update; apt-get install -y --no-install-recommends "$@"; apt-get clean' \
            install "$@" >>"$root.log" 2>&1 || { tail -n 20 "$root.log" >&2; return 1; }
        echo "$*" >"$root/.packages"
    fi
}
