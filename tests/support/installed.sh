#!/usr/bin/env bash
# Install bass_nb into a clean environment outside the checkout, and use it there.
# With no argument it builds the wheel; otherwise give what pip should install, such as git+file://$PWD.
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

[ $# -gt 0 ] || uv build --quiet --out-dir dist "$root"
uv venv --quiet --python "$root/.venv/bin/python" env
# Links to our own environment bring its bytecode along. --exact then removes all that the package does not ask for.
cp -Rsf "$root"/.venv/lib/python*/site-packages/* env/lib/python*/site-packages/
rm -rf env/lib/python*/site-packages/{bass_nb*,__editable__*}
uv pip install --quiet --exact --python env "${1:-$(echo dist/*.whl)}"
cp -r "$root/data/patents" patents
unset PYTHONPATH
export PATH="$scratch/env/bin:$PATH"

python - <<'END'
import importlib, importlib.util, pathlib, pkgutil, sys
import bass_nb

assert pathlib.Path(bass_nb.__file__).is_relative_to(sys.prefix)
assert pathlib.Path(bass_nb.__file__).with_name("py.typed").exists()
assert not importlib.util.find_spec("nbdev") and not importlib.util.find_spec("fastcore")
for module in pkgutil.walk_packages(bass_nb.__path__, "bass_nb."):
    importlib.import_module(module.name)
END
bass --version
_BASS_COMPLETE=complete_bash COMP_WORDS="bass summ" COMP_CWORD=1 bass | grep -x summarize
bass run smoke --data patents --out run --set corpus.train_documents=4 >/dev/null

# All that is needed is cached by now, so the rest runs with no network, where the system allows that.
offline="unshare --map-root-user --net"
$offline true || { offline=""; echo "Skipped, because unshare is not allowed: running without a network" >&2; }
$offline bass run smoke --data patents --out again --set corpus.train_documents=4 2>&1 | tee offline.log
if grep Retrying offline.log; then exit 1; fi
$offline bass graph patents/test.jsonl -o graph.html
$offline bass summarize patents/test.jsonl --model run/model --explain -o explained.html | grep -q '"summary"'
grep -q '"after"' explained.html
echo "The installed package works."
