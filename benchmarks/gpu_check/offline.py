"""Installing with no network: `download` fills a folder of wheels, and `install` uses it.

This runs before anything is installed, so it imports only the standard library.
"""

import argparse
import hashlib
import os
import platform
import re
import site
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Iterable, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
USUALLY_PRESENT = ("torch", "numba", "numpy", "sentencepiece", "sacrebleu", "safetensors")
_FOR_THE_TESTS = ("hypothesis", "pytest", "pytest-asyncio", "pytest-timeout")
_FOR_INSTALLING = ("pip", "hatchling", "editables")
_GLIBC_MINORS = range(28, 16, -1)  # torch's own wheels need 2.28.
_PIP_OPTIONS = ("--quiet", "--disable-pip-version-check")


class Failed(Exception):
    pass


def _name(requirement_or_wheel: str) -> str:
    """Of a requirement, or of a wheel's file name up to its first hyphen."""
    return re.split(r"[^\w.-]", requirement_or_wheel)[0].lower().replace("_", "-")


def requirements(present: Iterable[str]) -> list[str]:
    import tomllib  # After the version check.

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    skipped = set(map(_name, present))
    wanted = (*project["dependencies"], *_FOR_THE_TESTS, *_FOR_INSTALLING)
    return [each for each in wanted if _name(each) not in skipped]


def download(folder: Path, python: str, machine: str, present: Sequence[str]) -> None:
    tags = [*(f"manylinux_2_{minor}" for minor in _GLIBC_MINORS), "manylinux2014"]
    command = [sys.executable, "-m", "pip", "download", *_PIP_OPTIONS, "--dest", str(folder)]
    command += ["--constraint", str(ROOT / "constraints.txt"), "--only-binary=:all:"]
    command += ["--python-version", python, *(f"--platform={tag}_{machine}" for tag in tags)]
    before = set(folder.glob("*.whl"))
    if subprocess.run([*command, *requirements(present)]).returncode:
        raise Failed("pip could not download the wheels; its reason is above")
    for wheel in set(folder.glob("*.whl")) - before:  # numpy comes along with gymnasium.
        if _name(wheel.name.partition("-")[0]) in map(_name, present):
            wheel.unlink()
    sizes = [wheel.stat().st_size for wheel in folder.glob("*.whl")]
    print(
        f"{len(sizes)} wheels, {sum(sizes) / 1e6:.0f} MB, for Python {python} on {machine}. "
        f"Copy {folder} and this checkout there, and run: scripts/gpu-check --wheels {folder}"
    )


def install(folder: Path, target: Path) -> Path:
    """Make an environment on top of this Python's packages, and return its interpreter."""
    wheels = sorted(folder.absolute().glob("*.whl"))
    pips = [wheel for wheel in wheels if wheel.name.startswith("pip-")]
    if not pips:
        raise Failed(
            f"{folder} is not a folder of wheels for gpu-check. "
            f"Make it on a machine with a network: scripts/gpu-wheels {folder}"
        )
    facts = (sys.executable, sys.version, ROOT, wheels, (ROOT / "pyproject.toml").read_text())
    stamp, done = hashlib.sha256(repr(facts).encode()).hexdigest(), target / "installed"
    python = target / "bin" / "python"
    if done.is_file() and done.read_text() == stamp:
        return python
    print(f"Installing what {sys.executable} lacks into {target}", file=sys.stderr)
    venv.create(target, clear=True, symlinks=True)
    _inherit_packages(target)
    # pip runs from its wheel, since Debian's Python has no ensurepip.
    command = [str(python), str(pips[-1] / "pip"), "install", *_PIP_OPTIONS, "--no-index"]
    command += ["--find-links", str(folder), "--editable", str(ROOT), *_FOR_THE_TESTS]
    # A site's pip settings may name an index, or ask for --user.
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    plain["PIP_CONFIG_FILE"] = os.devnull
    if subprocess.run(command, stdout=sys.stderr, env=plain).returncode:
        raise Failed(
            f"a package named above is neither in {folder} nor in {sys.executable} at a version "
            "that will do. Name another Python with PYTHON=, or make the folder again: "
            f"scripts/gpu-wheels {folder} --python {_version()} --machine {platform.machine()} "
            "--add PACKAGE"
        )
    done.write_text(stamp)
    return python


def _inherit_packages(target: Path) -> None:
    """`--system-site-packages` would skip them if this Python is itself a virtual environment."""
    folders = [*([site.getusersitepackages()] if site.ENABLE_USER_SITE else [])]
    folders += site.getsitepackages()
    own = sysconfig.get_path("purelib", "venv", {"base": str(target)})
    lines = (f"import site; site.addsitedir({each!r})\n" for each in folders)
    Path(own, "zz-inherited.pth").write_text("".join(lines))  # Read last, so that ours come first.


def _version() -> str:
    return "{}.{}".format(*sys.version_info)


def _download_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/gpu-wheels",
        description="Download what scripts/gpu-check needs on a machine with no network. "
        f"That machine is taken to have {', '.join(USUALLY_PRESENT)}.",
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--python", default=_version(), help="that machine's, such as 3.12")
    parser.add_argument("--machine", default="x86_64", choices=["x86_64", "aarch64"])
    parser.add_argument(
        "--add", nargs="+", default=[], choices=USUALLY_PRESENT, help="those that it lacks"
    )
    return parser


def main(verb: str, *words: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        raise Failed(f"{sys.executable} is older than 3.11. Name another: PYTHON=/path/to/python")
    if verb == "download":
        options = _download_parser().parse_args(words)
        present = [name for name in USUALLY_PRESENT if name not in options.add]
        download(options.folder, options.python, options.machine, present)
    else:
        parser = argparse.ArgumentParser(prog="scripts/gpu-check", add_help=False)
        parser.add_argument("--wheels", type=Path, required=True)
        print(install(parser.parse_known_args(words)[0].wheels, ROOT / ".venv-offline"))


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except (Failed, OSError) as error:
        print(f"gpu-check: {error}", file=sys.stderr)
        sys.exit(2)
