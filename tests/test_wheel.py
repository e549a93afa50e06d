"""The built package, in a clean environment outside the checkout."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import SUPPORT


@pytest.mark.slow
def test_the_installed_package_works():
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run([SUPPORT / "installed.sh"], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    if "Skipped" in done.stderr:
        pytest.skip("unshare is not allowed, so the package was not tried without a network")
