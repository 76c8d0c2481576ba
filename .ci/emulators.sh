# What .ci/wine and .ci/qemu share. They unpack all they need into a folder, and change nothing else on the machine.
# The script that sources this defines `install`, `install_for_full`, `emulated_python`, `stop`, SHORT and FULL.

# These differ from platform to platform, or stand on what does.
NATIVE_TESTS=(
    tests/test_native_smoke.py tests/native tests/native_support tests/scalar_math tests/safety/test_guard_pages.py
)

skip_unless_debian_12() {
    if ! grep -qsx VERSION_CODENAME=bookworm /etc/os-release || [[ $(uname -m) != x86_64 ]]; then
        echo "$0 needs Debian 12 on x86-64: skipped."
        exit
    fi
}

# Unpacks Debian's packages for an architecture into $home/root, by package lists of its own.
unpack_debian() {
    local architecture=$1 lists=$home/apt package
    shift
    local apt=(apt-get -qq -o "Dir::State::Lists=$lists" -o "Dir::Cache=$lists" -o APT::Sandbox::User="$(id -un)")
    apt+=(-o APT::Architectures::=amd64 -o "APT::Architectures::=$architecture")
    mkdir -p "$lists/partial"
    "${apt[@]}" update
    (cd "$lists" && "${apt[@]}" download "$@")
    for package in "$lists"/*.deb; do
        dpkg -x "$package" "$home/root"
        rm "$package"
    done
}

# Takes pip's options for the platform, and the packages.
install_wheels() {
    python -m pip install -q --no-warn-conflicts --only-binary=:all: --target "$home/site" "$@"
}

main() {
    local share=${1:-short}
    if [[ ! $share =~ ^(short|full|python)$ ]]; then
        echo "usage: [EMULATORS=FOLDER] $0 [short | full | python ARGUMENT...]" >&2
        exit 2
    fi
    if [[ -n ${EMULATORS:-} ]]; then
        home=$(realpath -m "$EMULATORS/$(basename "$0")")
        trap stop EXIT
    else
        home=$(mktemp -d)
        trap 'stop; rm -rf "$home"' EXIT
    fi
    mkdir -p "$home"
    [[ -e $home/installed ]] || { install; touch "$home/installed"; }
    [[ $share == short || -e $home/installed-in-full ]] || { install_for_full; touch "$home/installed-in-full"; }

    local pytest=(emulated_python -m pytest -q -p no:cacheprovider -p no:hypothesispytest)
    case $share in
        short) "${pytest[@]}" "${SHORT[@]}" ;;
        full)
            SOT_CACHE_DIR='' emulated_python examples/quickstart.py
            "${pytest[@]}" "${FULL[@]}"
            ;;
        python) emulated_python "${@:2}" ;;
    esac
}
