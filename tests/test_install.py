"""What is installed holds everything that a study needs."""

import json
import os
import subprocess
import sys
from pathlib import Path

import tiny

ROOT = Path(__file__).parents[1]


def test_a_study_runs_from_the_wheel_outside_the_checkout(tmp_path):
    pip, site = [sys.executable, "-m", "pip", "--quiet"], tmp_path / "site"
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, ROOT], check=True)
    subprocess.run([*pip, "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl")], check=True)
    script = "import voiceswitch.cli as cli, sys; assert cli.__file__.startswith(sys.argv.pop()); cli.main()"
    arguments = ["run", tiny.save(tmp_path / "model"), "--experiments", "switch", "--reps", "1", "--max-tokens", "8"]

    done = subprocess.run(
        [sys.executable, "-c", script, *arguments, "--json", "--out", "run", site],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(site)},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    template = json.loads(done.stdout)["switch"]["data"]["model"]["rates"]["template"]
    assert (template["trials"], template["unjudged"]) == (40, 0)
    assert 'id="table-table3"' in (tmp_path / "run" / "report.html").read_text("utf-8")
