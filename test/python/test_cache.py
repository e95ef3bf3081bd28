"""The kernel cache, as the driver's users meet it."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from programs import BUILD, run

PROGRAM = 'x = @param "x" : float[n, 40]  y = softmax{axis=1}(x)  z = reduce_sum{axes=[0]}(y)'


@pytest.fixture
def build(tmp_path):
    """Compiles in a process of its own, and gives the saved file's bytes."""

    def compile_and_save(*flags, text=PROGRAM, name="program", **env):
        (tmp_path / f"{name}.txt").write_text(text)
        command = [BUILD / "bin/ingot", "compile", f"{name}.txt", "-o", f"{name}.ingot", *(flags or ["--cpu"])]
        run(*command, cwd=tmp_path, env={"INGOT_CACHE_DIR": tmp_path / "cache", **env})
        return (tmp_path / f"{name}.ingot").read_bytes()

    return compile_and_save


def entries(folder):
    """An entry that is written again is another file, with another inode."""
    return {path: path.stat().st_ino for path in folder.glob("*/*")}


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90a", "hip:gfx942"])
def test_a_second_compile_builds_nothing_and_gives_the_same_file(build, tmp_path, target):
    uncached = build("--target", target, "--no-cache")
    assert not (tmp_path / "cache").exists()
    assert build("--target", target) == uncached
    first = entries(tmp_path / "cache")
    assert len(first) >= 2
    assert build("--target", target) == uncached
    assert entries(tmp_path / "cache") == first


def test_a_second_tuned_compile_takes_its_times_from_the_cache(tmp_path):
    (tmp_path / "product.txt").write_text('a = @param "a" : half[24, 16]  b = @param "b" : half[16, 32]  c = dot(a, b)')

    def tuning_table(folder, *flags):
        command = ["compile", "product.txt", "--target", "sim:sm_80", "--exhaustive-tune", "--emit", "tuning", *flags]
        run(BUILD / "bin/ingot", *command, "--output-dir", folder, cwd=tmp_path, env={"INGOT_CACHE_DIR": "cache"})
        [table] = (tmp_path / folder).iterdir()
        return table.read_text()

    timed = tuning_table("first")
    first = entries(tmp_path / "cache")
    assert timed.count("\n") > 2
    assert tuning_table("second") == timed
    assert entries(tmp_path / "cache") == first
    # No two races give the same times.
    assert tuning_table("third", "--no-cache") != timed


def test_what_changes_the_code_changes_the_key(build):
    scaled = 'x = @param "x" : float[8, 8]  k = @literal float[] {%s}  b = multibroadcast{out_lens=[8, 8]}(k) '
    scaled += "y = mul(x, b)  z = dot(y, x)"
    for text, flags in [
        (scaled % "1.5", ["--cpu"]),
        (scaled % "1.5000001", ["--cpu"]),
        (scaled % "1.5", ["--cpu", "--fp16"]),
        (scaled % "1.5", ["--target", "cuda:sm_80"]),
        (scaled % "1.5", ["--target", "cuda:sm_86"]),
        (scaled % "1.5", ["--target", "sim:sm_80"]),
    ]:
        assert build(*flags, text=text) == build(*flags, "--no-cache", text=text)


def test_another_build_of_the_compiler_shares_no_entry(build, tmp_path):
    build()
    count = len(entries(tmp_path / "cache"))
    other = shutil.copy(BUILD / "lib/libingot.so", tmp_path)
    with open(other, "r+b") as library:
        # The end of the build id's note header: its type, 3, and its owner.
        library.seek(library.read(4096).index(b"\3\0\0\0GNU\0") + 8)
        library.write(b"another")
    build(LD_PRELOAD=other)
    os.remove(other)
    assert len(entries(tmp_path / "cache")) == 2 * count


def test_damaged_entries_are_built_again(build, tmp_path):
    expected = build()
    whole = {path: path.read_bytes() for path in entries(tmp_path / "cache")}
    first, second = list(whole)[:2]
    for damaged in b"", whole[first][:-1], whole[first][:-1] + b"?", whole[second]:
        first.write_bytes(damaged)
        assert build() == expected
        assert first.read_bytes() == whole[first]


def test_many_processes_share_a_new_cache(build, tmp_path):
    with ThreadPoolExecutor(8) as pool:
        files = set(pool.map(lambda i: build(name=f"program{i}"), range(8)))
    assert files == {build("--cpu", "--no-cache")}
    assert all(len(path.name) == 32 for path in entries(tmp_path / "cache"))


def test_the_default_folder_is_in_the_users_cache(build, tmp_path):
    build(INGOT_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=tmp_path / "home")
    assert entries(tmp_path / "home/.cache/ingot/kernels")
    build(INGOT_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path / "xdg")
    assert entries(tmp_path / "xdg/ingot/kernels")


def test_a_home_that_cannot_be_written_is_no_error(build, tmp_path):
    """Permissions do not stop root, but a file where a folder is needed does."""
    (tmp_path / "read-only").mkdir(0o500)
    (tmp_path / "file").touch()
    expected = build()
    for home in tmp_path / "read-only", tmp_path / "file", None:
        assert build(INGOT_CACHE_DIR=None, XDG_CACHE_HOME=None, HOME=home) == expected
