"""Ctrl-C, and what a killed command leaves behind."""

import os
import signal
import subprocess
import sys

from orveil.review import server

BUSY = """
import hashlib, signal
from orveil import cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
def app(**_):
    print(flush=True)
    hashlib.pbkdf2_hmac("sha256", b"", b"", 2**31 - 1)  # as a network does, it holds back signals
cli.app = app
cli.main()
"""
REVIEWING = """
from orveil.review import server
with server.browser_opener(False):
    print(flush=True)
    input()
"""


def started(code, **options):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    process = subprocess.Popen([sys.executable, "-c", code], text=True, **pipes, **options)
    process.stdout.readline()
    return process


def test_ctrl_c_is_answered_while_the_work_in_hand_goes_on():
    with started(BUSY) as process:
        try:
            process.send_signal(signal.SIGINT)
            assert process.stderr.readline().startswith("Stopping.")
        finally:
            process.kill()


def test_folder_of_a_killed_review_is_removed_by_the_next_and_a_running_ones_is_not(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(server.tempfile, "tempdir", str(tmp_path))
    with started(REVIEWING, env=os.environ | {"TMPDIR": str(tmp_path)}) as process:
        its_own = set(tmp_path.iterdir())
        with server.browser_opener(False):
            pass
        assert set(tmp_path.iterdir()) == its_own != set()
        process.kill()
    with server.browser_opener(False):
        pass
    assert list(tmp_path.iterdir()) == []
