"""Each failure of a download names its cause, against servers on this machine."""

import errno
import hashlib
import os
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest.mock import patch

import jgo.maven
import pytest
from helpers import SUPPORT, refused

from bass_nb.parsers.corenlp import corenlp_jars

pytestmark = pytest.mark.slow


def test_each_failure_of_the_hub_is_named(folder):
    """The Hub's address is read when its library loads, so this is a process of its own."""
    environment = os.environ | {"HF_HOME": str(folder / "home"), "HF_HUB_DISABLE_XET": "1"}
    done = subprocess.run(
        [sys.executable, SUPPORT / "hub_job.py", folder], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]


def test_a_jar_with_a_wrong_checksum_is_not_kept_and_a_damaged_one_is_fetched_again(folder):
    (served := folder / "maven/edu/stanford/nlp/stanford-corenlp/4.5.2").mkdir(parents=True)
    names = "<groupId>edu.stanford.nlp</groupId><artifactId>stanford-corenlp</artifactId><version>4.5.2</version>"
    (served / "stanford-corenlp-4.5.2.pom").write_text(f"<project>{names}</project>")
    for name in ("stanford-corenlp-4.5.2.jar", "stanford-corenlp-4.5.2-models.jar"):
        with zipfile.ZipFile(served / name, "w") as jar:
            jar.writestr("notes.txt", name)
        (served / f"{name}.sha1").write_text("0" * 40)

    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder / "maven"))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    local = {"central": f"http://127.0.0.1:{server.server_port}"}
    (cache := folder / "cache").mkdir()
    with (
        patch.dict(os.environ, BASS_CORENLP=""),
        patch("huggingface_hub.cached_assets_path", return_value=cache),
        patch("jgo.maven.MavenContext", partial(jgo.maven.MavenContext, remote_repos=local)),
        patch("os.link", side_effect=OSError(errno.EPERM, "no hard links")),
        patch.object(SimpleHTTPRequestHandler, "log_message"),
    ):
        with refused("does not match its published checksum"):
            corenlp_jars.__wrapped__()
        assert not (cache / "jars").exists()
        for jar in served.glob("*.jar"):
            jar.with_suffix(".jar.sha1").write_text(hashlib.sha1(jar.read_bytes()).hexdigest())
        first, _ = map(Path, corenlp_jars.__wrapped__())
        first.write_bytes(b"damaged")
        (cache / "jars/checked").unlink()
        assert all(map(zipfile.is_zipfile, corenlp_jars.__wrapped__()))
    server.shutdown()
