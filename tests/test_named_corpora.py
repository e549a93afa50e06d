"""Building a named corpus from small repositories, and every way in which a download goes wrong."""

import json
import os
import shutil
import subprocess
import sys
import zipfile

import psutil
import pytest
from helpers import all_gone, wait_until, write_lines

from bass_nb import read_corpus
from bass_nb.data import named
from bass_nb.data.patent_corpora import BUILDERS

pytestmark = pytest.mark.slow
URL, TEXT = "https://example.invalid/patents", "Referring to the drawing " + "the valve turns. " * 200
WHOLE = ["test.jsonl", "train.jsonl", "validation.jsonl"]
PROGRAM = """
import pathlib, bass_nb.data.named, bass_nb.cli
bass_nb.data.named._RECIPES = pathlib.Path("recipes")
bass_nb.cli.main()
"""


def git(folder, *arguments):
    who = ["-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=false"]
    return subprocess.run(
        ["git", *who, *arguments], cwd=folder / "mirror", check=True, capture_output=True, text=True
    ).stdout


def section(title, *subsections):
    return {"title": title, "paragraphs": [TEXT], "subsections": subsections}


@pytest.fixture(autouse=True)
def recipes(folder):
    """A mirror of three patents, and a recipe for each named corpus that builds from it."""
    for part in ("mirror/posts", "mirror/trees", "recipes", "bin"):
        (folder / part).mkdir(parents=True)
    for number in range(3):
        (folder / f"mirror/posts/{number}").write_text(
            f"---\nnumber: 0{number}\nabstract: No. {number}\n---\n{TEXT} {number}"
        )
        tree = {
            "id": f"US{number}",
            "abstract": f"No. {number}",
            "sections": [section("", section("Summary"), section("Detailed description"))],
        }
        (folder / f"mirror/trees/{number}").write_text(json.dumps(tree))
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Patents"]):
        git(folder, *arguments)

    recipes = {}
    for name, files in (dict.fromkeys(BUILDERS, "posts/*") | {"pap2pat": "trees/*"}).items():
        records = dict(
            zip(
                ("train", "validation", "test"),
                map(BUILDERS[name], sorted((folder / "mirror").glob(files))),
                strict=True,
            )
        )
        (folder / f"expected/{name}").mkdir(parents=True)
        for split, record in records.items():
            (folder / f"expected/{name}/{split}.jsonl").write_text(json.dumps(record) + "\n")
        recipes[name] = {
            "format_version": 1,
            "sources": [
                {"url": URL, "commit": git(folder, "rev-parse", "HEAD").strip(), "files": files, "megabytes": 1}
            ],
            "fingerprint": named._fingerprint(folder / "expected" / name),
            "splits": {split: record["publication_number"] for split, record in records.items()},
        }
        (folder / f"recipes/{name}.json").write_text(json.dumps(recipes[name]))
    return recipes


@pytest.fixture
def start(folder):
    def start(name, home, mirror="mirror", **changes):
        settings = {
            "GIT_CONFIG_COUNT": "1",
            "GIT_CONFIG_KEY_0": f"url.{(folder / mirror).as_uri()}.insteadOf",
            "GIT_CONFIG_VALUE_0": URL,
        }
        environment = os.environ | settings | {"HF_ASSETS_CACHE": str(folder / "homes" / home)} | changes
        command = [sys.executable, "-c", PROGRAM, "graph", name, "--parser", "none", "--max-words", "5"]
        return subprocess.Popen(
            command,
            env=environment,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    return start


def ended(job):
    said = job.communicate()[1]
    assert "Traceback" not in said, said
    return job.returncode, said


@pytest.fixture
def left_in(folder):
    def left_in(home):
        return sorted(
            path.name for path in (folder / "homes" / home).rglob("*") if path.is_file() and path.name != ".lock"
        )

    return left_in


@pytest.mark.parametrize("name", BUILDERS)
def test_one_of_two_processes_builds_a_corpus_which_then_needs_no_source(name, start, left_in):
    both = list(map(ended, [start(name, name), start(name, name)]))
    assert [status for status, _ in both] == [0, 0] and sum("up to 1 MB" in said for _, said in both) == 1, both
    assert left_in(name) == WHOLE and ended(start(name, name, mirror="nowhere"))[0] == 0


def test_a_damaged_copy_is_built_again(start, left_in, folder):
    ended(start("uspto", "uspto"))
    next((folder / "homes/uspto").rglob("test.jsonl")).write_text("")
    assert "Fetching" in ended(start("uspto", "uspto"))[1] and left_in("uspto") == WHOLE


def test_without_a_source_or_git_the_command_says_why_and_leaves_nothing(start, left_in):
    for home, options, cause in [("a", {"mirror": "nowhere"}, "Could not fetch"), ("b", {"PATH": ""}, "needs git")]:
        status, said = ended(start("uspto", home, **options))
        assert status == 1 and cause in said and not left_in(home), said


def test_a_source_that_gives_other_records_leaves_nothing(start, left_in, recipes, folder):
    (folder / "mirror/posts/1").write_text("---\nnumber: 01\nabstract: Edited\n---\nA text.")
    git(folder, "commit", "-am", "An edit")
    recipes["families"]["sources"][0]["commit"] = git(folder, "rev-parse", "HEAD").strip()
    (folder / "recipes/families.json").write_text(json.dumps(recipes["families"]))
    assert "do not give the corpus that was published" in ended(start("families", "c"))[1] and not left_in("c")


def test_a_killed_download_leaves_no_corpus_and_the_next_succeeds(start, left_in, folder):
    (stalling := folder / "bin/git").write_text(
        f'#!/bin/sh\ncase "$*" in *checkout\\ [0-9a-f]*) echo $$ > pid; mv pid stalled; sleep 60;; esac\n'
        f'exec {shutil.which("git")} "$@"\n'
    )
    stalling.chmod(0o755)
    job = start("uspto", "d", PATH=f"{folder / 'bin'}:{os.environ['PATH']}")
    wait_until((folder / "stalled").exists)
    stalled = psutil.Process(int((folder / "stalled").read_text()))
    job.kill()
    job.communicate()
    assert all_gone([stalled])
    assert not set(left_in("d")) & set(WHOLE)
    assert ended(start("uspto", "d"))[0] == 0 and left_in("d") == WHOLE


def test_a_copy_is_kept_until_its_replacement_is_whole(start, left_in, folder):
    ended(start("uspto", "e"))
    corpus = next((folder / "homes/e").rglob("test.jsonl")).parent
    (corpus / "notes.txt").write_text("Mine")
    assert "notes.txt is no part of this corpus" in ended(start("uspto", "e", mirror="nowhere"))[1]
    (corpus / "notes.txt").unlink()
    (corpus / "test.jsonl").write_text("")
    assert "Could not fetch" in ended(start("uspto", "e", mirror="nowhere"))[1] and left_in("e") == WHOLE


def test_a_users_choice_of_hash_does_not_matter(start):
    assert ended(start("uspto", "f", GIT_DEFAULT_HASH="sha256"))[0] == 0


def test_a_full_disk_and_a_cache_that_cannot_be_written_are_named(start, folder):
    (full := folder / "bin/git").write_text("#!/bin/sh\necho 'fatal: No space left on device' >&2; exit 128\n")
    full.chmod(0o755)
    assert "(No space left). Make room" in ended(start("uspto", "g", PATH=str(folder / "bin")))[1]
    (folder / "homes/h").write_text("A file, where the cache should be")
    assert "Could not write" in ended(start("uspto", "h"))[1]


def test_dialogsum_keeps_its_makers_splits_and_all_references(start, folder):
    rows = {name: {"fname": f"{name}_0", "dialogue": f"#Person1#: It's {name}."} for name in ("train", "dev", "test")}
    with zipfile.ZipFile(folder / "mirror/data.zip", "w") as archive:
        archive.writestr("DialogSum_Data/dialogsum.train.jsonl", repr(rows["train"] | {"summary": "One."}))
    write_lines(folder / "mirror/dev.jsonl", [rows["dev"] | {"summary": "One."}])
    write_lines(folder / "mirror/test.jsonl", [rows["test"] | {"summary1": "One.", "summary2": "Two."}])
    for arguments in (["add", "."], ["commit", "-m", "Dialogues"]):
        git(folder, *arguments)

    for split, row in zip(("train", "validation", "test"), rows.values(), strict=True):
        record = {"id": row["fname"], "text": row["dialogue"], "summary1": "One."}
        write_lines(folder / f"dialogues/{split}.jsonl", [record | ({"summary2": "Two."} if split == "test" else {})])
    source = {"url": URL, "commit": git(folder, "rev-parse", "HEAD").strip(), "megabytes": 1}
    recipe = json.loads((named._RECIPES / "dialogsum.json").read_text())
    recipe |= {"sources": [source | {"files": files} for files in ("*.zip", "*.jsonl")]}
    write_lines(folder / "recipes/dialogsum.json", [recipe | {"fingerprint": named._fingerprint(folder / "dialogues")}])

    assert ended(start("dialogsum", "home"))[0] == 0
    documents = read_corpus(next((folder / "homes/home").rglob("test.jsonl")).parent)
    assert {own.split: len(own.references) for own in documents} == {"train": 1, "validation": 1, "test": 2}
