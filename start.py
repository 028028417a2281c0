"""Set up an environment in .venv, then run voiceswitch or its tests. Needs only Python.

python start.py run [ARGUMENTS]     or any other voiceswitch command
python start.py test [ARGUMENTS]    pytest
python start.py lint                ruff, mypy and the rules on imports
"""

import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = Path(os.environ.get("VOICESWITCH_VENV", ROOT / ".venv"))
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
# pip prefers this version's CPU build wherever it can see one, while a bare `torch` brings gigabytes of CUDA.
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


def install(extra: str) -> None:
    """Once for each extra and each version of the requirements."""
    stamp = ENVIRONMENT / f"ready-{extra}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if stamp.exists():
        return
    print(f"Installing into {ENVIRONMENT}. This takes a few minutes, once.", file=sys.stderr)
    if not shutil.which("pip", path=PROGRAMS) and subprocess.call([sys.executable, "-m", "venv", ENVIRONMENT]):
        sys.exit("Python cannot make an environment. On Debian and Ubuntu, install python3-venv.")
    torch = [] if shutil.which("nvidia-smi") else [TORCH_WITHOUT_GPU]
    probe = [PROGRAMS / "python", "-m", "pip", "install", "--dry-run", "--no-deps", f"{TORCH_WITHOUT_GPU}+cpu"]
    if torch and sys.platform == "linux" and subprocess.run(probe, capture_output=True).returncode:
        print(NO_CPU_BUILD, file=sys.stderr)
    project = f"{ROOT}[{extra}]" if extra else str(ROOT)
    call("python", "-m", "pip", "install", "--quiet", *torch, "--editable", project)
    stamp.touch()


def main(command: str = "--help", *arguments: str) -> None:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("voiceswitch needs Python 3.11 or later.")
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
