#!/bin/sh
# SPDX-License-Identifier: MIT
# Unpacks Intel's GPU compiler and Level Zero driver into FOLDER, from Debian unstable on the mirror that this system's
# apt already uses. It needs no root, and changes nothing outside FOLDER. docs/intel.md says what they are good for.
set -eu

PACKAGES="intel-ocloc libze-intel-gpu1 libigc2 libigdfcl2 libze1 libigdgmm12 libc6 libstdc++6 libgcc-s1 zlib1g libzstd1"

fail() {
  echo "intel_offline.sh: $2" >&2
  exit "$1"
}

[ $# -eq 1 ] || fail 2 "usage: tools/intel_offline.sh FOLDER"
command -v apt-get >/dev/null || fail 3 "there is no apt-get. Run this in a Debian container, and copy FOLDER out."
mkdir -p -- "$1"
folder=$(CDPATH='' cd -- "$1" && pwd -P)
case $folder in
  *[:\;,]*) fail 2 "$folder: a library path cannot hold ':', ';' or ','. Choose another folder." ;;
esac
if [ -n "$(ls -A "$folder")" ] && [ ! -e "$folder/versions.txt" ]; then
  fail 2 "$folder holds other files. Name a new or an empty folder."
fi
touch "$folder/versions.txt"

work=$(mktemp -d "$folder/download.XXXXXX")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' HUP INT TERM
mkdir -p "$work/lists/partial" "$work/none" "$work/root" "$work/bin"
touch "$work/status"

# The sources as configured, whether or not their lists were ever fetched. Only Debian's has these suites.
mirror=${DEBIAN_MIRROR:-$(
  . /etc/os-release
  [ "$ID" = debian ] || exit 0
  apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
    awk -v own="${VERSION_CODENAME:-sid}" '$1 == own || $1 ~ /^(stable|testing|unstable|sid)$/ { print $2; exit }'
)}
[ -n "$mirror" ] || fail 3 "apt's sources name no Debian mirror. Set DEBIAN_MIRROR to the address of one."
keyring=/usr/share/keyrings/debian-archive-keyring.gpg
[ -e $keyring ] || fail 3 "$keyring is missing. Install the package debian-archive-keyring."
echo "deb [arch=amd64 signed-by=$keyring] $mirror sid main" >"$work/sources.list"

# The system's proxy settings still hold. Its hooks, which would write to the system, do not.
printf '#clear APT::Update::%s;\n' Pre-Invoke Post-Invoke Post-Invoke-Success >"$work/apt.conf"
private_apt() {
  apt-get -qq -c "$work/apt.conf" -o Dir::Etc::sourcelist="$work/sources.list" -o Dir::Etc::sourceparts="$work/none" \
    -o Dir::Etc::preferences="$work/status" -o Dir::Etc::preferencesparts="$work/none" -o APT::Default-Release= \
    -o Dir::State="$work" -o Dir::State::lists="$work/lists" -o Dir::State::status="$work/status" \
    -o Dir::Cache="$work" -o Acquire::Languages=none -o APT::Sandbox::User="$(id -un)" "$@"
}

cd "$work"
private_apt update --error-on=any || fail 3 "cannot read Debian unstable from the mirror. Check the network, and run this again."
# shellcheck disable=SC2086
private_apt download $PACKAGES || fail 3 "the download failed. Check the network and the free space, and run this again."
for package in ./*.deb; do
  dpkg-deb -x "$package" root
  dpkg-deb --show "$package"
done >versions.txt

# These programs need unstable's libc, so its loader runs them.
cat >bin/with-driver <<'SCRIPT'
#!/bin/sh
# Runs a program on this folder's libc, compiler and driver.
libraries=$(dirname "$(readlink -f "$0")")/../root/usr/lib/x86_64-linux-gnu
exec "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}" "$@"
SCRIPT
cat >bin/ocloc <<'SCRIPT'
#!/bin/sh
here=$(dirname "$(readlink -f "$0")")
for program in "$here"/../root/usr/bin/ocloc*; do exec "$here/with-driver" "$program" "$@"; done
SCRIPT
cat >bin/as-part <<'SCRIPT'
#!/bin/sh
# Runs a command, such as qx, with a driver that poses as one of Intel's GPUs. It compiles, and executes nothing.
here=$(dirname "$(readlink -f "$0")")
case ${2:+$1} in
  max) part="pvc 8x8x8 0x0bda" ;;
  b60) part="bmg-g21 5x4x8 0xe211" ;;
  b70) part="bmg-g31 8x4x8 0xe223" ;;
  lunar-lake) part="lnl-m 2x4x8 0x64a0" ;;
  *) echo "usage: as-part max|b60|b70|lunar-lake COMMAND..." >&2 && exit 2 ;;
esac
[ "$1" = max ] || export UseExternalAllocatorForSshAndDsh=0 UseBindlessMode=0
shift
read -r ProductFamilyOverride HardwareInfoOverride ForceDeviceId <<PART
$part
PART
export ProductFamilyOverride HardwareInfoOverride ForceDeviceId NEOReadDebugKeys=1 SetCommandStreamReceiver=5 UseAubStream=0
# The newer adapter makes no context without a card.
export SYCL_UR_USE_LEVEL_ZERO_V2=0 ONEAPI_DEVICE_SELECTOR='level_zero:*'
export ZE_ENABLE_ALT_DRIVERS="${here%/*}/root/usr/lib/x86_64-linux-gnu/libze_intel_gpu.so.1"
export QX_WORKER_WRAPPER="$here/with-driver" PATH="$here:$PATH"
exec "$@"
SCRIPT
chmod +x bin/*
bin/ocloc query OCL_DRIVER_VERSION >/dev/null || fail 1 "the unpacked ocloc does not run. Debian may have split its packages anew."

rm -rf "$folder/root" "$folder/bin"
mv root bin versions.txt "$folder"
cat "$folder/versions.txt"
echo "Ready. For qx inspect --target and ahead-of-time builds, put $folder/bin on PATH."
