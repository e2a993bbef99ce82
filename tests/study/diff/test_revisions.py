"""`--rev` reads what the revision has, or says why it cannot."""

import os
import shutil
from pathlib import Path

import pytest
from conftest import git

import rulesim
from rulesim.files import absolute
from rulesim.scenario.loading import load
from rulesim.scenario.scenario import Request
from rulesim.study.diff.revisions import RevisionFiles

MAIN = 'use "lib/part"\nmetric m = p'


def commit(folder="."):
    git("-C", folder, "add", "-A")
    git("-C", folder, "commit", "-m", "version")


def at(revision="HEAD", model="game/m.rules"):
    scenario = load(Request(absolute(model)), RevisionFiles(absolute(model), revision, []))
    return scenario.config.param_values["p"], [each.message for each in scenario.files.warnings]


def refusal(*given):
    with pytest.raises(rulesim.InputError) as raised:
        at(*given)
    return str(raised.value)


@pytest.fixture
def part(write):
    git("init")
    write("game/m.rules", MAIN)
    return lambda value, name="game/lib/part.rules": write(name, f"param p = {value}")


def test_a_file_that_is_now_ignored_comes_from_the_revision(part, write):
    part(1), commit()
    write(".gitignore", "lib/"), git("rm", "--cached", part(2), "-f"), commit()
    assert at("HEAD~1") == (1, [])


@pytest.mark.parametrize("ignored", ["lib/", ""])
def test_a_file_that_was_never_tracked_comes_from_the_disk_with_a_warning(part, write, ignored):
    write(".gitignore", ignored), commit(), part(2)
    value, (warning,) = at()
    assert value == 2 and "part.rules` is not in revision `HEAD`, so it is read from the" in warning


def test_a_new_file_or_an_untracked_model_has_no_revision(part, write):
    commit(), part(1), commit()
    assert "there is no file `game/lib/part.rules` at revision" in refusal("HEAD~1")
    assert "no file `game/new.rules` at" in refusal("HEAD", write("game/new.rules", MAIN))


@pytest.mark.skipif(os.name != "posix", reason="makes symbolic links")
def test_links_lead_where_they_led_then(part, tmp_path_factory):
    part(1, "one/real.rules"), part(2, "two/part.rules")
    os.symlink("real.rules", "one/part.rules"), os.symlink("../one", "game/lib"), commit()
    os.unlink("game/lib"), os.symlink("../two", "game/lib"), part(3, "one/real.rules")
    door = tmp_path_factory.mktemp("outside") / "door"
    os.symlink(absolute("."), door)
    assert at() == at("HEAD", door / "game/m.rules") == (1, [])
    os.unlink("game/lib"), os.symlink("lib", "game/lib"), commit()
    assert "form a loop" in refusal()


def test_a_submodule_is_read_at_its_commit_of_then(part, tmp_path_factory):
    library = tmp_path_factory.mktemp("library")
    git("init", library), part(1, library / "part.rules"), commit(library)
    git("submodule", "add", library, "game/lib"), commit()
    part(2), commit("game/lib"), commit()
    assert [at("HEAD~1"), at()] == [(1, []), (2, [])]
    git("submodule", "deinit", "game/lib")
    assert "git submodule update --init" in refusal()


def test_in_a_hook_of_a_worktree(part, monkeypatch):
    part(1), commit(), git("worktree", "add", "other")
    part(2, "other/game/lib/part.rules"), commit("other")
    monkeypatch.setenv("GIT_DIR", str(absolute(".git/worktrees/other")))
    monkeypatch.setenv("GIT_INDEX_FILE", "index")
    assert at("HEAD", "other/game/m.rules") == (2, [])


def test_a_name_in_another_case(part):
    part(1, "game/Lib/Part.rules"), commit(), shutil.rmtree("game/Lib"), part(2)
    assert at() == (1, [])


@pytest.mark.parametrize("required", ["true", "false"])
def test_a_filter_that_fails(part, write, required):
    part(1), commit(), write(".gitattributes", "part.rules filter=secret")
    (
        git("config", "filter.secret.smudge", "false"),
        git("config", "filter.secret.required", required),
    )
    assert "git says: error: external filter 'false' failed" in refusal()


def test_a_repository_of_another_owner(part, monkeypatch):
    part(1), commit()
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    assert "dubious ownership" in refusal() and "safe.directory" in refusal()


def test_a_shallow_clone(part):
    part(1), commit(), part(2), commit()
    git("clone", "--depth=1", Path.cwd().as_uri(), "shallow")
    assert "git fetch --unshallow" in refusal("HEAD~1", "shallow/game/m.rules")
    assert "git knows no revision `--all`" in refusal("--all")
