# shellcheck shell=bash
# Sourced by the scripts that start from a fresh Debian 12: what to install, and how to build.

# shellcheck disable=SC2034 # the scripts that source this use them
{
    build_packages=(g++ cmake ninja-build pkg-config nlohmann-json3-dev libspdlog-dev libcli11-dev
        libseccomp-dev libsystemd-dev libtomlplusplus-dev libtraceevent-dev liblttng-ctl-dev)
    unit_packages=(libgtest-dev libgmock-dev)
    podman_packages=(podman crun catatonit busybox-static iproute2)
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Prints those of the packages that are not installed.
missing() {
    local package
    for package in "$@"; do
        [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$package" 2> /dev/null) == installed* ]] ||
            echo "$package"
    done | sort -u
}

announce_packages() {
    local wanted
    mapfile -t wanted < <(missing "$@")
    ((${#wanted[@]})) || return 0
    echo "Installing with apt-get, which also starts any service among them: ${wanted[*]}" | fmt
    as_root apt-get -qq update
}

# Call announce_packages first.
install_packages() {
    local wanted output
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
    cmake --build "$1" --parallel "$(nproc)" --target "${2:-all}"
}
