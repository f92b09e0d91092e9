#!/bin/bash
# kernel.sh DIR SERIES: puts Debian's arm64 kernel of that series in DIR, with the modules that
# the guest needs, headers that work from here, the source of its SPE driver and the private
# headers of its CoreSight core.
set -euo pipefail
# shellcheck source=tests/lab/cache/debs.sh
. "$(dirname "$0")/debs.sh"
out=$1
series=$2
work=$out/work
tree=$out/tree

fetch_kernel() {
    local common kbuild

    common=$(debs_dependency "$work/apt" "linux-headers-$release" '^linux-headers-.*-common$')
    kbuild=$(debs_dependency "$work/apt" "linux-headers-$release" '^linux-kbuild-')
    debs_fetch "$work/apt" "$work/debs" "linux-image-$release" "linux-headers-$release" "$common"
    # kbuild's helper programs run on the host.
    debs_init "$work/apt-host" "$(dpkg --print-architecture)"
    debs_fetch "$work/apt-host" "$work/debs" "$kbuild"
    debs_unpack "$work/debs" "$tree"
}

place_headers() {
    debs_confine_links "$tree"
    sed -i "s#\([ =]\)/usr/src/#\1$tree/usr/src/#" "$tree/usr/src/linux-headers-$release/Makefile"
    ln -s "tree/usr/src/linux-headers-$release" "$out/headers"
}

# Gathers in files/ what the guest gets of this kernel.
place_files() {
    local modules=$tree/usr/lib/modules/$release
    local wanted='virtio[^/]*|9p[^/]*|netfs|fscache|ext4|jbd2|mbcache|crc16|crc32c_generic'
    wanted+='|autofs4|loop|arm_spe_pmu|configfs|coresight[^/]*'

    find "$modules/kernel" -regextype posix-extended -type f \
        ! -regex ".*/($wanted)\.ko(\.xz)?" -delete
    find "$modules/kernel" -type d -empty -delete
    find "$modules/kernel" -name '*.ko.xz' -exec xz -d {} +
    rm -f "$modules"/{build,source}
    depmod -b "$tree" "$release"

    mkdir -p "$out"/files/{boot,usr/lib/modules}
    mv "$modules" "$out/files/usr/lib/modules/"
    mv "$tree/boot/config-$release" "$out/files/boot/"
    mv "$tree/boot/vmlinuz-$release" "$out/Image"
}

fetch_driver() {
    local source=linux-source-$series

    debs_fetch "$work/apt" "$work/source" "$source"
    dpkg-deb -x "$work"/source/*.deb "$work/source"
    mkdir "$out/driver"
    tar -xf "$work/source/usr/src/$source.tar.xz" -C "$out/driver" --strip-components=3 \
        --wildcards "$source/drivers/perf/arm_spe_pmu.c" "$source/drivers/hwtracing/coresight/*.h"
}

debs_init "$work/apt" arm64
# Debian 12's own kernel has no series in the name of its metapackage.
meta=linux-image-$series-arm64
[[ $series != 6.1 ]] || meta=linux-image-arm64
release=$(debs_dependency "$work/apt" "$meta" '^linux-image-')
release=${release#linux-image-}
echo "$release" >"$out/release"

fetch_kernel
place_headers
place_files
fetch_driver
rm -rf "$work"
