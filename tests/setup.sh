# shellcheck shell=bash
# Sourced by the scripts that start from a fresh system: what to install, by Debian's names, and how to build.

# shellcheck disable=SC2034 # the scripts that source this use them
{
    build_packages=(g++ cmake ninja-build pkg-config nlohmann-json3-dev libspdlog-dev libcli11-dev
        libseccomp-dev libsystemd-dev libtomlplusplus-dev libtraceevent-dev liblttng-ctl-dev
        libllhttp-dev libnghttp2-dev go-md2man)
    unit_packages=(libgtest-dev libgmock-dev)
    podman_packages=(podman crun catatonit busybox-static iproute2 mount)
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Fedora's names, where they are not Debian's. RHEL has most of them, with CRB and EPEL.
declare -gA fedora_names=(
    [g++]='gcc-c++ libstdc++-static glibc-static libasan libubsan' [pkg-config]=pkgconf-pkg-config
    [nlohmann-json3-dev]=json-devel [libspdlog-dev]=spdlog-devel [libcli11-dev]=cli11-devel
    [libseccomp-dev]=libseccomp-devel [libsystemd-dev]=systemd-devel [libtomlplusplus-dev]=tomlplusplus-devel
    [libtraceevent-dev]=libtraceevent-devel [liblttng-ctl-dev]=lttng-tools-devel [libgtest-dev]=gtest-devel
    [libllhttp-dev]=llhttp-devel [libnghttp2-dev]=libnghttp2-devel
    [libgmock-dev]=gmock-devel [busybox-static]=busybox [iproute2]=iproute [uidmap]=shadow-utils [procps]=procps-ng
    [redis-tools]=redis [xz-utils]=xz [openmpi-bin]=openmpi [libopenmpi-dev]=openmpi-devel [rpm]=rpm-build
    [libclang-rt-dev]=compiler-rt [shellcheck]=ShellCheck [flake8]=python3-flake8 [clang-format]=clang-tools-extra
    [clang-tidy]=clang-tools-extra [go-md2man]=golang-github-cpuguy83-md2man [mount]=util-linux [debian-archive-keyring]=debian-keyring
)

has() {
    command -v "$1" > /dev/null
}

is_ubuntu() {
    grep -qsE '^ID(_LIKE)?=.*ubuntu' /etc/os-release
}

# Prints this system's names for Debian's packages.
local_names() {
    local package
    for package in "$@"; do
        if ! has apt-get && has rpm; then
            tr ' ' '\n' <<< "${fedora_names[$package]-$package}"
        elif [[ $package == libllhttp-dev ]] && ! apt-cache show "$package" &> /dev/null; then
            echo node-llhttp # Before Debian 13, this has its sources.
        elif is_ubuntu && [[ $package == mmdebstrap ]]; then
            printf '%s\n' mmdebstrap debian-archive-keyring
        elif ! is_ubuntu || [[ $package != chromium ]]; then
            echo "$package"
        fi
    done | sort -u
}

is_installed() {
    if has apt-get; then
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2> /dev/null) == installed* ]]
    else
        has rpm && rpm --query --quiet --whatprovides "$1"
    fi
}

# Prints those of the packages that are not installed, by this system's names.
missing() {
    local package
    for package in $(local_names "$@"); do is_installed "$package" || echo "$package"; done
}

# Says what is missing. Fails if that is certain, and install_packages can't mend it.
announce_packages() {
    local wanted
    [[ ! ${JOBHOOK_SKIP_PACKAGES-} ]] || return 0
    if is_ubuntu && [[ " $* " == *" chromium "* ]] && ! has chromium; then
        echo "Ubuntu has Chromium only as a snap, so it is left out. The tests of the HTML report need chromium on PATH."
    fi
    mapfile -t wanted < <(missing "$@")
    ((${#wanted[@]})) || return 0
    if has apt-get; then
        echo "Installing with apt-get, which also starts any service among them: ${wanted[*]}" | fmt
        as_root apt-get -qq update
    elif has rpm; then
        printf '%s\n' "Some packages are missing. By Fedora's names:" "    sudo dnf install ${wanted[*]}" \
            "If you have them in another way, set JOBHOOK_SKIP_PACKAGES=1." >&2
        return 1
    else
        echo "This system has neither apt nor rpm. Going on as if it had what Debian calls: ${wanted[*]}" | fmt >&2
    fi
}

require_micromamba() {
    has micromamba && return
    echo "This fetches programs from conda-forge with micromamba, which is not on PATH. Install it, and try again." >&2
    return 1
}

# Call announce_packages first.
install_packages() {
    local wanted output
    has apt-get && [[ ! ${JOBHOOK_SKIP_PACKAGES-} ]] || return 0
    mapfile -t wanted < <(missing "$@")
    ((${#wanted[@]})) || return 0
    output=$(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 \
        -o Acquire::Retries=3 install --no-install-recommends "${wanted[@]}" 2>&1) && return
    echo "$output" >&2
    return 1
}

# configure DIRECTORY [CMAKE_OPTION...], from the top of the checkout.
configure() {
    local generator=(-G Ninja)
    [[ ! -e $1/CMakeCache.txt ]] || generator=()
    cmake -S . -B "$@" "${generator[@]}" --log-level=WARNING > /dev/null
}

# compile DIRECTORY [TARGET]
compile() {
    cmake --build "$1" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${2:-all}"
}
