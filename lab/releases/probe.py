"""Asks the programs of each Kubernetes release what they refuse, and prints assets/components.toml.

usage: probe.py FOLDER VERSION...     FOLDER holds each program as PROGRAM-MINOR, and the oldest version comes first.

No server is started: each run ends at --help or --version, after its arguments were parsed.
"""

import json
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

API_SERVER = "kube-apiserver"
PROGRAMS = [API_SERVER, "kube-controller-manager", "kube-scheduler", "kube-proxy", "kubelet"]
# What no help lists, because it was deprecated or stable in every release that is asked.
UNLISTED = Path(__file__).with_name("unlisted.txt").read_text().split()
HEADER = """\
# Written by scripts/probe-releases: what each release's programs refuse, though the release above it accepted it.
# assets/upgrades.toml has the releases whose programs were not asked."""


@dataclass
class Accepted:
    """What one release accepts."""

    flags: dict[str, set[str]] = field(default_factory=dict)
    gates: set[str] = field(default_factory=set)
    # As `Name=false`, the value that a locked gate refuses.
    locked: set[str] = field(default_factory=set)
    plugins: set[str] = field(default_factory=set)


def ask(program: Path, *arguments: str) -> str:
    done = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=60, check=False)
    return done.stdout + done.stderr


def flags_of(program: Path, earlier: set[str]) -> set[str]:
    """The help leaves out deprecated flags, so each earlier one that it lacks is tried."""
    listed = set(re.findall(r"^ {2,6}(?:-\w, )?--([\w.-]+)", ask(program, "--help"), re.MULTILINE))
    listed = {flag.replace("_", "-") for flag in listed}
    return listed | {flag for flag in earlier - listed if "unknown flag" not in ask(program, f"--{flag}=0", "--help")}


def gates_of(server: Path, earlier: set[str]) -> tuple[set[str], set[str]]:
    """The help leaves out stable gates. Those are set all at once, and each that is refused is taken out."""
    listed = set(re.findall(r"(\w+)=true\|false", ask(server, "--help")))
    hidden, locked = earlier - listed, set()
    for value in ["true", "false"]:
        left = set(hidden)
        while left:
            said = ask(server, "--feature-gates=" + ",".join(f"{gate}={value}" for gate in left), "--version")
            unknown = set(re.findall(r"unrecognized feature gate: (\w+)", said))
            fixed = set(re.findall(r"cannot set feature gate (\w+) to", said))
            if not unknown | fixed:
                break
            hidden -= unknown
            locked |= {f"{gate}={value}" for gate in fixed}
            left -= unknown | fixed
    return listed | hidden, locked


def plugins_of(server: Path) -> set[str]:
    listed = re.search(r"list of admission plugins: ([\w, ]+)\.", ask(server, "--help"))
    if not listed:
        sys.exit(f"{server} lists no admission plugins. Adapt plugins_of to its help.")
    return set(listed[1].split(", "))


def probe(folder: Path, minor: str, earlier: Accepted) -> Accepted:
    server = folder / f"{API_SERVER}-{minor}"
    with ThreadPoolExecutor() as pool:
        gates = pool.submit(gates_of, server, earlier.gates)
        flags = {it: pool.submit(flags_of, folder / f"{it}-{minor}", earlier.flags[it]) for it in PROGRAMS}
        return Accepted({it: flags[it].result() for it in PROGRAMS}, *gates.result(), plugins_of(server))


def print_list(key: str, names: Iterable[str]) -> None:
    if words := ", ".join(json.dumps(name) for name in sorted(names)):
        lines = textwrap.wrap(words, 118, initial_indent="  ", subsequent_indent="  ", break_on_hyphens=False)
        print(f"{key} = [", *lines, "]", sep="\n")


def main(folder: Path, versions: list[str]) -> None:
    print(HEADER)
    flags = {word.removeprefix("--") for word in UNLISTED if word.startswith("--")}
    before = Accepted(dict.fromkeys(PROGRAMS, flags), {word for word in UNLISTED if not word.startswith("--")})
    unlisted_gates = set(before.gates)
    for version in versions:
        minor = version.rsplit(".", 1)[0]
        print(f"Asking {version}", file=sys.stderr)
        now = probe(folder, minor, Accepted(before.flags, before.gates | unlisted_gates))
        unlisted_gates -= now.gates
        print(f'\n[[release]]\nminor = {minor.split(".")[1]}\nprobed = "{version}"')
        if version != versions[0]:
            for program in PROGRAMS:
                print_list(f"flags.{program}", before.flags[program] - now.flags[program])
            print_list("gates", before.gates - now.gates)
            print_list("admission_plugins", before.plugins - now.plugins)
        print_list("locked_gates", now.locked - before.locked)
        before = now


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
