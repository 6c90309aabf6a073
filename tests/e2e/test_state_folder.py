"""State folders as users and test frameworks make them."""

import os
import socket

from tests.harness.kernels import guest_sample
from tests.harness.testing import cases

NOBODY = 65534
WAIT = {"wait": "10ms"}


def make_state(box, mode, owner=0):
    box.state.mkdir()
    os.chown(box.state, owner, owner)
    box.state.chmod(mode)


def mode_of(box):
    return box.state.stat().st_mode & 0o7777


@cases(mode={"755": 0o755, "775": 0o775, "777": 0o777})
@guest_sample("777")
def test_an_ordinary_folder_is_used_and_closed_to_others(box, mode):
    make_state(box, mode)
    box.run(WAIT).verdict("passed")
    assert mode_of(box) == 0o755


def test_a_folder_with_a_file_of_another_user_is_refused(box):
    make_state(box, 0o777)
    os.chown(box.write("state/halt.json", "{}"), NOBODY, NOBODY)
    assert "shared with other users" in box.run(WAIT).verdict("refused")["reason"]
    assert mode_of(box) == 0o777


def test_another_users_folder_is_refused_unless_they_called_sudo(box):
    make_state(box, 0o700, NOBODY)
    assert f"belongs to user {NOBODY}" in box.run(WAIT).verdict("refused")["reason"]
    box.squall("status", env=os.environ | {"SUDO_UID": str(NOBODY)}).exits(0)


def test_another_users_socket_is_not_taken_for_the_agent(box):
    make_state(box, 0o777)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(box.state / "agent.sock"))
        os.seteuid(NOBODY)
        listener.listen()
        os.seteuid(0)
        assert "another user's" in box.run(WAIT).verdict("refused")["reason"]
