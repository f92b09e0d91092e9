# shellcheck shell=bash
# Fetches and unpacks Debian packages of any architecture, without privilege, without running
# their code and without touching the host's package state.

# The host's Debian sources in one-line form, whichever form the host keeps them in.
debs_sources() {
    # shellcheck disable=SC2016 # apt expands these fields
    apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE) $(COMPONENT)' \
        'Identifier: Packages' |
        awk '$1 !~ /^cdrom:/ && $3 == "main" &&
             $2 ~ /^(bookworm|(old)*stable)(-updates|-security)?$/ { print "deb", $0 }' |
        sort -u
}

# debs_init STATE ARCH: makes an apt state in which nothing is installed.
debs_init() {
    local state=$1 arch=$2

    mkdir -p "$state"/{lists/partial,cache/archives/partial,empty}
    : >"$state/status"
    debs_sources >"$state/sources.list"
    if [[ ! -s $state/sources.list ]]; then
        echo "lab: apt has no source for Debian 12 (bookworm), which the guest is made from" >&2
        return 1
    fi
    cat >"$state/apt.conf" <<EOF
#clear APT::Architectures;
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
APT::Architecture "$arch";
APT::Architectures { "$arch"; };
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
Acquire::Retries "3";
Dir::State "$state";
Dir::State::status "$state/status";
Dir::Cache "$state/cache";
Dir::Etc::SourceList "$state/sources.list";
Dir::Etc::SourceParts "$state/empty";
EOF
    # Another vendor's source can share Debian's suite name and fail here; that does no harm.
    apt-get -c "$state/apt.conf" -qq update || echo "lab: going on with the lists that came" >&2
}

# debs_dependency STATE PACKAGE PATTERN: prints the first dependency whose name matches.
debs_dependency() {
    local name

    name=$(apt-cache -c "$1/apt.conf" depends "$2" | tr -d '<>' |
        awk -v pattern="$3" '$1 == "Depends:" && $2 ~ pattern && !seen++ { print $2 }')
    if [[ -z $name ]]; then
        echo "lab: apt's sources do not offer $2; is bookworm-security among them?" >&2
        return 1
    fi
    echo "$name"
}

# debs_fetch STATE DIR PACKAGE...: downloads just these packages.
debs_fetch() {
    mkdir -p "$2"
    (cd "$2" && apt-get -c "$1/apt.conf" -qq download "${@:3}")
}

# debs_fetch_closure STATE DIR LIST: downloads the listed packages and all that they depend on.
debs_fetch_closure() {
    mkdir -p "$2/partial"
    xargs -a "$3" apt-get -c "$1/apt.conf" -qq -y -d -o Dir::Cache::archives="$2" install
}

# debs_unpack DIR TREE: unpacks every package in DIR into a tree with a merged /usr.
debs_unpack() {
    local name deb

    for name in bin sbin lib; do
        mkdir -p "$2/usr/$name"
        ln -sfn "usr/$name" "$2/$name"
    done
    for deb in "$1"/*.deb; do
        dpkg-deb --fsys-tarfile "$deb" |
            tar -x --keep-directory-symlink -C "$2" --exclude=./usr/share/{doc,man,locale}
    done
}

# debs_confine_links TREE: makes absolute links point into the tree, for use from the host.
debs_confine_links() {
    local link

    find "$1" -type l -lname '/*' -print0 | while IFS= read -r -d '' link; do
        ln -sfnr "$1$(readlink "$link")" "$link"
    done
}
