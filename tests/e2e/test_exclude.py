"""`--exclude`, ignore files and `--only-hash`."""

import random
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import GATEWAY, run


def make(folder, *paths):
    for path in paths:
        Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, path).write_text(path)
    return Path(folder)


def files_in(folder):
    return {str(one.relative_to(folder)) for one in Path(folder).rglob("*") if one.is_file()}


def published(repo, folder, *flags):
    run("rm", "-rf", "published")
    repo.run("export", repo.run("add", folder, *flags).text, "-o", "published")
    return files_in("published")


def test_the_nearest_rule_decides(sender):
    source = make(
        "source", "a.log", "keep.log", "git", "in/b.log", "in/c", "cache/keep.log", "in/cache"
    )
    (source / ".dagferryignore").write_text("*.log\n!keep.log\ncache/\n.*ignore\n")
    (source / ".gitignore").write_text("git\nkeep.log\n")
    (source / "in/.dagferryignore").write_text("!b.log\n/c\n")
    assert published(sender, source) == {"keep.log", "git", "in/b.log", "in/cache"}
    assert published(sender, source, "--gitignore", "--exclude", "b.*", "--exclude", "!c") == {
        "keep.log",
        "in/c",
        "in/cache",
    }


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_like_a_clean_one(sender, encoding):
    source = make("source", ".env", "größe", "tmp/x", "kept")
    text = ".env\r\n\r\n# caches\r\ngröße \r\ntmp/\r\n.*ignore"
    (source / ".dagferryignore").write_bytes(text.encode(encoding))
    assert published(sender, source) == {"kept"}


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"secret\\key\n", "write / between folders"),
        (b"./secret\n", "matches nothing"),
        (b"secret[1\n", "malformed"),
        ("größe".encode("cp1252"), "not UTF-8"),
        (b"x\n" * MEBIBYTE, "larger than"),
    ],
    ids=range(5),
)
def test_a_file_that_would_hide_nothing_publishes_nothing(sender, content, complaint):
    (make("source", "secret/key") / ".dagferryignore").write_bytes(content)
    said = sender.run("add", "source", expect=2).stderr
    assert complaint in said
    assert ".dagferryignore" in said
    assert sender.run("ls").text == ""


def random_pattern(pick):
    # Older versions of git take "a**/" for "a/**/", against their own manual.
    parts = ["a", "b", "ab", ".", "-", " ", "*", "*", "?", "[ab]", "[!a]", "[a-c]", "[]a]", "[^b-]"]
    parts += ["[[:alpha:]]", "[[:nope:]]", "[", "\\*", "\\a", "\\ ", "\\", "!", "#"]

    def segment():
        text = "".join(pick.choices(parts, k=pick.choice([1, 1, 2, 3])))
        return "**" if "**" in text or pick.random() < 0.15 else text.removesuffix("\\")

    body = "/".join(segment() for _ in range(pick.choice([1, 1, 2, 3])))
    return pick.choice(["", "", "", "!", "/", "!/"]) + body + pick.choice(["", "", "/", " ", "\\"])


def test_matching_agrees_with_git_on_random_patterns(sender):
    pick = random.Random(17)
    names = ["a", "b", "ab", "ba", "a.b", "c", "*", "a ", "]", "-", "!a", "#"]
    paths = set()
    for case in range(300):
        made = {"/".join(pick.choices(names, k=pick.randint(1, 3))) for _ in range(12)}
        leaves = {one for one in made if not any(other.startswith(f"{one}/") for other in made)}
        folder = make(f"source/{case}", *leaves)
        for place in {folder, *(folder / one for one in pick.sample(names, 2))}:
            if place.is_dir():
                (place / ".gitignore").write_text(
                    "".join(f"{random_pattern(pick)}\n" for _ in range(4))
                )
        paths |= {f"{case}/{one}" for one in leaves}
    run("git", "init", "-q", "--bare", "git")
    git = ("git", "--git-dir=../git", "--work-tree=.", "-c", "core.excludesFile=/dev/null")
    asked = run(
        *git, "check-ignore", "-z", "--stdin", cwd="source", input="\0".join(paths).encode()
    )
    ignored = set(asked.stdout.decode().split("\0")) & paths
    assert len(paths) / 5 < len(ignored) < len(paths) * 4 / 5
    assert paths - published(sender, "source", "--gitignore") == ignored


@pytest.mark.parametrize("profile", ["unixfs-v1-2025", "unixfs-v0-2015"])
@pytest.mark.parametrize("way", ["auto", "bitswap", "gateway"])
def test_what_get_excludes_is_not_fetched(sender, receiver, profile, way):
    source = make("source", "top/a", "top/in/b", "top/in/videos", "top/same/b", "top/in/same/b")
    for seed, name in enumerate(("top/videos/one", "top/in/big.mov")):
        write_noise(source / name, 2 * MEBIBYTE, seed=seed)
    server = sender.serve(source, "--profile", profile, *GATEWAY)
    origin, *flags = (
        [server.ready["gateway"]] if way == "gateway" else [server.address, "--protocol", way]
    )
    patterns = ("--exclude", "videos/", "--exclude", "*.mov", "--exclude", "/same/b")
    done = receiver.get(f"{server.root}/top", origin, "-o", "copy", *patterns, *flags)
    assert files_in("copy") == {"a", "in/b", "in/videos", "in/same/b"}
    assert not Path("copy/videos").exists()
    assert done["wire_bytes"] < 20_000
    receiver.get(f"{server.root}/top", origin, "-o", "copy", "--update", *flags)
    assert files_in("copy") == files_in("source/top")


def test_a_sharded_folder_is_filtered_too(sender, receiver):
    names = [f"{'x' * 200}{number}.{number % 2}" for number in range(1500)]
    server = sender.serve(make("source", *names))
    receiver.get(server.root, server.address, "-o", "copy", "--exclude", "/*.1")
    assert files_in("copy") == set(names[::2])


def test_what_get_excludes_is_not_deleted(sender, receiver):
    source = make("source", "a", "old", "logs/1", "gone/mine.log", "gone/x")
    (source / ".dagferryignore").write_text(".env\n")
    server = sender.serve()
    receiver.get(sender.run("add", source).text, server.address, "-o", "copy")
    make("copy", ".env", "stray")
    run("rm", "-r", "source/old", "source/gone", "source/logs/1")
    update = ("-o", "copy", "--update", "--delete", "--force")
    root = sender.run("add", make("source", "logs/2")).text
    receiver.get(root, server.address, *update, "--exclude", "logs", "--exclude", "*.log")
    assert files_in("copy") == {"a", ".env", ".dagferryignore", "logs/1", "gone/mine.log"}

    make("own", "logs/mine")
    Path("own/.dagferryignore").write_text("logs/\n.dagferryignore\n")
    receiver.get(root, server.address, "-o", "own", *update[2:])
    assert files_in("own") == {"a", ".dagferryignore", "logs/mine"}
    assert (
        "only files" in receiver.run("get", root, "--car", "x", "--exclude", "a", expect=2).stderr
    )


def test_only_hash_stores_nothing(sender, receiver):
    source = write_noise(Path("source/in/data"), 3 * MEBIBYTE).parents[1]
    for profile in ("unixfs-v0-2015", "sync"):
        root = receiver.run("add", source, "--profile", profile).text
        assert sender.run("add", source, "--only-hash", "--profile", profile).text == root
    data = Path("source/in/data").read_bytes()
    assert (
        sender.run("add", "-", "--only-hash", input=data).text
        == receiver.run("add", "source/in/data").text
    )
    receiver.run("export", root, "--car", "dag.car")
    assert sender.run("add", "dag.car", "--only-hash").text == root
    assert sender.run("ls").text == ""
    assert list(sender.path.glob("packs/*")) == []
    assert sender.run("add", source, "--profile", "sync").text == root
    sender.run("verify")
