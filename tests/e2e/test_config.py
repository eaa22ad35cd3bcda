"""Settings from flags, the environment and a TOML file."""

import os
import re
import signal
from pathlib import Path

import pytest

from harness.dags import MEBIBYTE, write_noise
from harness.programs import DAGFERRY, LOOPBACK, ROOT, Background, assert_same_tree, run


def test_a_flag_wins_over_the_environment_and_that_over_the_file(sender, receiver):
    data = write_noise(Path("data"), MEBIBYTE)
    Path("config.toml").write_text(
        'push_quota = "1KiB"\n[serve]\npush-quota = 2048\naccept-push = "any"'
    )
    variable = {**os.environ, "DAGFERRY_PUSH_QUOTA": "3KiB"}
    for flags, environment, quota in [
        ([], os.environ, 2),
        ([], variable, 3),
        (["--push-quota", "4K"], variable, 4),
    ]:
        server = receiver.serve("--config", "config.toml", *flags, env=environment)
        assert (
            f"quota of {quota}.0 KiB"
            in sender.push(data, server.address, expect=1)["error"]["message"]
        )
        server.stop()


def test_a_file_alone_runs_a_daemon_with_paths_from_its_own_folder(receiver, cleanup):
    data = write_noise(Path("etc/shared/data"), MEBIBYTE)
    config = Path("etc/dagferry.toml")
    config.write_bytes(
        "\ufeff# Saved on Windows.\r\nrepo = 'state'\r\n\r\n[serve]\r\npaths = ['shared/data']\r\n"
        f"listen = ['{LOOPBACK}']\r\nadmin = '127.0.0.1:0'\r\n".encode()
    )
    server = cleanup.enter_context(
        Background([DAGFERRY, "serve", "--json"], env={"DAGFERRY_CONFIG": str(config)})
    ).until_ready()
    receiver.get(server.root, server.address, "-o", "copy")
    assert_same_tree(data, Path("copy"))
    assert Path("etc/state/admin.token").read_text().strip() == server.ready["admin"]["token"]
    assert run(DAGFERRY, "id", "--config", config).text == server.ready["peer"]
    assert server.stop(signal.SIGTERM).code == 0


def test_the_repos_own_file_is_found_and_its_sections_keep_apart(sender, receiver):
    Path("token").write_text("secret")
    Path("data").write_text("x")
    server = sender.serve("data", "--token-file", "token")
    receiver.run("id")
    for section, code in (("serve", 1), ("get", 0)):
        (receiver.path / "config.toml").write_text(f'[{section}]\ntoken-file = "../token"')
        receiver.get(server.root, server.address, expect=code)


def test_an_empty_allow_list_or_a_lost_file_lets_nobody_in(sender, receiver):
    Path("data").write_text("x")
    sender.run("id")
    (sender.path / "config.toml").write_text("allow = []")
    server = sender.serve("data")
    (sender.path / "config.toml").unlink()
    server.process.send_signal(signal.SIGHUP)
    server.until_logged("reload failed.*is gone")
    assert receiver.get(server.root, server.address, expect=1)["error"]["code"] == "rejected"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '\n\nlimit-rat = "1MB"',
            "line 3: there is no key 'limit-rat'; did you mean 'limit-rate'?",
        ),
        ('[serve]\nquota = "1MB"', "line 2: there is no key 'quota'; did you mean 'push-quota'?"),
        ("[server]", "line 1: there is no section 'server'; use [serve]"),
        ('[get]\ninbox = "x"', "line 2: only serve has 'inbox'; move it under [serve]"),
        ('[serve]\nrepo = "x"', "line 2: 'repo' belongs above the first section"),
        ("limit-rate = 10MiB", 'line 1: .*write a setting as name = "value"'),
        ('limit-rate = "10Mb/s"', "line 1: limit-rate: '10Mb/s' is not a rate; write it in bytes"),
        ("idle-timeout = 30", "line 1: idle-timeout: '30' is not a time; write it with a unit"),
        ('idle-timeout = "0s"', "line 1: idle-timeout: the idle timeout must be above zero"),
        ("max-connections = -1", "line 1: max-connections: '-1' is not a whole number"),
        ('accept-push = [\n"any",\n"nobody",\n]', "line 3: accept-push: 'nobody' is not a peer ID"),
        ("accept-push = true", "line 1: 'accept-push' takes a list of PEER_ID|any"),
        ("admin = 5080", "line 1: admin: '5080' is not HOST:PORT; write it like"),
        ('log-level = "loud"', "line 1: log-level: there is no log level 'loud'; use debug"),
        ('min-free = "1G"\nmin_free = "2G"', "line 2: 'min-free' is given twice"),
    ],
)
def test_a_mistake_is_refused_with_its_line_and_a_way_out(sender, text, message):
    Path("bad.toml").write_text(text)
    stderr = sender.run("ls", "--config", "bad.toml", expect=2).stderr
    assert re.search("bad.toml, " + re.escape(message).replace("\\.\\*", ".*"), stderr), stderr
    assert not sender.path.exists()


def test_other_sources_name_themselves(sender):
    serve = ["serve", "--listen", LOOPBACK]
    assert (
        "DAGFERRY_LIMIT_RATE: 'fast'"
        in sender.run(*serve, env={"DAGFERRY_LIMIT_RATE": "fast"}, expect=2).stderr
    )
    assert "--allow: 'x' is not a peer ID" in sender.run(*serve, "--allow", "x", expect=2).stderr
    assert "No such file" in sender.run("ls", "--config", "absent.toml", expect=2).stderr
    Path("wide.toml").write_text("allow = []", encoding="utf-16")
    assert "is not UTF-8" in sender.run("ls", "--config", "wide.toml", expect=2).stderr


def test_the_packaged_file_is_valid_also_with_its_comments_switched_on(sender):
    text = (ROOT / "packaging/config.toml").read_text()
    switched_on = re.sub(r"^# ([a-z-]+ = )", r"\1", text, flags=re.MULTILINE)
    assert switched_on != text
    Path("all.toml").write_text(switched_on.replace("PEER_ID", sender.run("id").text))
    sender.run("ls", "--config", "all.toml")
