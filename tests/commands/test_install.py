import shutil
import subprocess
import sys
import sysconfig
import venv

import pytest
from harness import ROOT

MAIN_JOB = """
lastdb node start
lastdb schema create S --time-field time
printf 'time\\n2014-02-14\\n' | lastdb import --schema S -
lastdb schema-retention set --schema S --ttl 30d --yes
lastdb sweep
lastdb status
python -c 'import node; print(node.__file__)'
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job_outside_the_checkout(real, tmp_path, source):
    if source == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("this is not a git checkout")
    prefix = tmp_path / "prefix"
    venv.create(prefix, symlinks=True)
    # The dependencies are borrowed from this environment, so that nothing is downloaded.
    (next(prefix.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    target = f"git+file://{ROOT}"
    if source == "wheel":
        subprocess.run(
            [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True
        )
        target = next(tmp_path.glob("lastdb_node-*.whl"))
    options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run([prefix / "bin/python", "-m", "pip", "install", *options, target], cwd=tmp_path, check=True)

    environment = real.environment({"PATH": f"{prefix}/bin:/usr/bin:/bin"})
    said = subprocess.check_output(["bash", "-ec", MAIN_JOB], cwd=tmp_path, env=environment, text=True)
    assert "rows_reaped=1 failures=0" in said
    assert str(prefix) in said
    assert (prefix / "bin/lastdbd").exists()
    assert (prefix / "share/man/man1/lastdb-schema-retention.1").exists()
