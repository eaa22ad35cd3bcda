"""Format 1 kept tokens in the clear, and offered what was pushed to an inbox."""

from pathlib import Path

from harness.programs import DAGFERRY

ARCHIVE = Path(__file__).with_name("1-with-tokens.tar.xz")
UNPACK = f"""
    exec 4< {ARCHIVE} 5< {DAGFERRY}
    mount -t tmpfs none /mnt; cd /mnt; tar -xJ <&4
    dagferry() {{ /proc/self/fd/5 --json --repo "$@"; }}
    grep -rqFf token server; grep -rqFf token client
"""


def test_stored_transfers_go_on_and_their_tokens_leave_the_repos(in_namespace):
    finished = in_namespace(f"""{UNPACK}
        dagferry client transfers list
        exec 3< <(dagferry server serve --listen /ip4/127.0.0.1/tcp/4010 --token-file token \\
                  --gateway 127.0.0.1:4012 --accept-push any --inbox inbox)
        read -r _ <&3
        if grep -rlFf token server >&2; then exit 1; fi
        exec 6< <(dagferry client serve --listen /ip4/127.0.0.1/tcp/4020)
        read -r _ <&6
        while dagferry client transfers list | grep -q '"finished":null'; do sleep 0.1; done
        dagferry client transfers list
        diff -r pulled pulled.out; diff -r relayed relayed.out; diff -r pushed inbox/pushed
        test "$(ls inbox | xargs)" = "pushed uploaded"
        if grep -rlFf token server >&2; then exit 1; fi

        address=/ip4/127.0.0.1/tcp/4010/p2p/$(/proc/self/fd/5 --repo server id)
        dagferry partner get $(<uploaded.cid) --from $address --token-file token | tail -1
    """)
    *listed, upload = finished.lines
    before, after = listed[1:4], listed[5:]
    assert [(one["finished"], one["bytes"] > 0) for one in before] == [(None, True)] * 3
    assert [(one["id"], one["status"]) for one in after] == [
        (one["id"], "Completed") for one in before
    ]
    assert upload["error"]["code"] == "not_found"
