"""Set up an environment in .venv, then run voiceswitch or its tests. Needs only Python.

python start.py run [ARGUMENTS]     or any other voiceswitch command
python start.py test [ARGUMENTS]    pytest
python start.py test-lowest [...]   pytest in .venv-lowest, on the lowest versions that are allowed
python start.py lint                ruff, mypy and the rules on imports
"""

import hashlib
import os
import shutil
import subprocess
import sys
from itertools import chain
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ON_LOWEST = sys.argv[1:2] == ["test-lowest"]
ENVIRONMENT = Path(os.environ.get("VOICESWITCH_VENV", ROOT / (".venv-lowest" if ON_LOWEST else ".venv")))
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# pip prefers this version's CPU build wherever it can see one. On Linux a bare `torch` brings gigabytes of CUDA.
TORCH_WITHOUT_GPU = "torch==2.13.0"
NO_CPU_BUILD = (
    "pip sees no CPU build of PyTorch, so it will fetch the CUDA build, which works too but takes several GB. To avoid "
    "that, stop now and set PIP_EXTRA_INDEX_URL to the CPU index that PyTorch's installation page gives."
)
IN_PARALLEL = ("--numprocesses=logical", "--maxprocesses=4", "--dist=loadfile")  # -n 0 turns it off
LINTERS = (["ruff", "check", "."], ["ruff", "format", "--check", "."], ["mypy"], ["lint-imports", "--no-cache"])


def call(program: str, *arguments: str, cwd: Path | None = None) -> None:
    """Exit as it does, if it fails."""
    process = subprocess.Popen([PROGRAMS / program, *arguments], cwd=cwd)
    while process.poll() is None:
        try:
            process.wait()
        except KeyboardInterrupt:
            continue  # it got the same Ctrl-C, and decides what that means
    if process.returncode:
        sys.exit(process.returncode)


def pip_can(*arguments: str) -> bool:
    return not subprocess.run([PROGRAMS / "python", "-m", "pip", *arguments], capture_output=True).returncode


def floors(pyproject: str) -> list[str]:
    """Each requirement at its lowest version. Torch is left to `torch_to_install`."""
    import tomllib

    project = tomllib.loads(pyproject)["project"]
    requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
    return [line.replace(">=", "==") for line in requirements if ">=" in line and not line.startswith("torch>")]


def torch_to_install() -> list[str]:
    """A pin, where pip's own choice would be a CUDA build for a machine with no GPU. One that is there stays."""
    if sys.platform != "linux" or shutil.which("nvidia-smi") or pip_can("show", "torch"):
        return []
    if not pip_can("install", "--dry-run", "--no-deps", f"{TORCH_WITHOUT_GPU}+cpu"):
        print(NO_CPU_BUILD, file=sys.stderr)
    return [TORCH_WITHOUT_GPU]


def install(extra: str) -> None:
    """Once for each extra and each version of the requirements."""
    pyproject = (ROOT / "pyproject.toml").read_text("utf-8")
    pins = floors(pyproject) if ON_LOWEST else []
    stamp = ENVIRONMENT / f"ready-{extra}-{hashlib.sha256(repr([pyproject, pins]).encode()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    if not shutil.which("pip", path=PROGRAMS) and subprocess.call([sys.executable, "-m", "venv", ENVIRONMENT]):
        sys.exit("Python cannot make an environment. On Debian and Ubuntu, install python3-venv.")
    project = f"{ROOT}[{extra}]" if extra else str(ROOT)
    call("python", "-m", "pip", "install", "--quiet", *torch_to_install(), *pins, "--editable", project)
    if ON_LOWEST:  # tests only read its chat templates, and pip falls back to a version with none beside an old pyarrow
        call("python", "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade", "trl")
    stamp.touch()


def main(command: str = "--help", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("voiceswitch needs Python 3.11 or later.")
    command = "test" if ON_LOWEST else command
    install(command if command in ("test", "lint") else "")
    if command == "test":
        os.environ.setdefault("OMP_NUM_THREADS", "1")  # each core has a process of its own
        call("python", "-m", "pytest", *IN_PARALLEL, *arguments, cwd=ROOT)
    elif command == "lint":
        for linter in LINTERS:
            call(*linter, cwd=ROOT)
    else:
        call("voiceswitch", command, *arguments)


if __name__ == "__main__":
    main(*sys.argv[1:])
