"""Standard streams off a terminal: nothing is lost, and nothing more is granted."""

import os
import random
import signal
import socket
import subprocess

import pytest

from rig.product import TIMEOUT

DATA = random.Random(1).randbytes(5_000_003)


@pytest.fixture(params=["pipe", "socket", "file", "private file", "deleted file"])
def source(request, ultari):
    """Makes a stdin of each kind that holds the given bytes."""
    opened = []

    def make(data):
        path = ultari.home / "input"
        path.write_bytes(data)
        path.chmod(0o600 if request.param == "private file" else 0o644)
        if request.param == "pipe":
            opened.append(ultari.spawn("cat", path, text=False).stdout)
        elif request.param == "socket":
            ours, theirs = socket.socketpair()
            with theirs:
                ultari.spawn("cat", path, stdout=theirs)
            opened.append(open(ours.detach(), "rb"))
        else:
            opened.append(path.open("rb"))
        if request.param == "deleted file":
            path.unlink()
        return opened[-1]

    yield make
    for stream in opened:
        stream.close()


def test_input_arrives_intact(ultari, source):
    assert ultari.run("cat", stdin=source(DATA), text=False).ok() == DATA


def test_dev_stdin_opens(ultari, source):
    assert ultari.run("cat", "/dev/stdin", stdin=source(b"one\ntwo\n")).ok() == "one\ntwo\n"


@pytest.mark.parametrize("count", [0, 7, 3_000_001])
def test_unread_input_stays_unread(ultari, source, count):
    stdin = source(DATA)
    assert ultari.run("head", "-c", count, stdin=stdin, text=False).ok() == DATA[:count]
    assert stdin.read() == DATA[count:]


def test_input_cannot_be_written_to(ultari, source):
    stdin = source(b"true\n")
    before = os.fstat(stdin.fileno()).st_mode
    ultari.sh("chmod 777 /dev/stdin; echo planted >>/dev/stdin; echo planted >&0", stdin=stdin)
    assert stdin.read() == b"true\n"
    assert os.fstat(stdin.fileno()).st_mode == before


def test_protected_file_on_stdin_stays_protected(ultari):
    policy = ultari.work / "policy.yaml"
    policy.write_text("version: 1\n")
    with policy.open() as stdin:
        result = ultari.sh("cat; echo >/dev/stdin", stdin=stdin, policy=policy)
    assert result.returncode != 0
    assert result.stdout == policy.read_text() == "version: 1\n"


def test_input_file_can_seek(ultari):
    (ultari.home / "input").write_text("0123456789")
    with open(ultari.home / "input", "rb", buffering=0) as stdin:
        stdin.seek(2)
        code = "import os; print(os.read(0, 1).decode(), os.lseek(0, -3, os.SEEK_END))"
        assert ultari.python(code, stdin=stdin).ok() == "2 7\n"
        assert stdin.read() == b"789"


def test_conversation_over_pipes(ultari):
    process = ultari.start("cat", stdin=subprocess.PIPE, bufsize=1)
    for number in range(200):
        process.stdin.write(f"{number}\n")
        assert process.stdout.readline() == f"{number}\n"


def test_returns_with_stdin_open_and_a_child_still_writing(ultari):
    process = ultari.start("sh", "-c", "yes >&2 & echo done; exit 5", stdin=subprocess.PIPE)
    ultari.spawn("cat", stdin=process.stderr, stdout=subprocess.DEVNULL)
    assert (process.stdout.read(), process.wait(TIMEOUT)) == ("done\n", 5)


def test_small_writes_fit_in_a_pipe_that_is_read_afterwards(ultari):
    code = "import os, time\nfor _ in range(100): os.write(1, b'line\\n'); time.sleep(0.001)"
    process = ultari.start("/usr/bin/python3", "-c", code)
    assert process.wait(TIMEOUT) == 0
    assert process.stdout.read() == "line\n" * 100


def test_merged_output_keeps_its_order(ultari):
    script = "for i in $(seq 500); do echo $i; echo $i >&2; done"
    printed = ultari.sh(script, stderr=subprocess.STDOUT).ok()
    assert printed == "".join(f"{number}\n" * 2 for number in range(1, 501))


def test_parallel_runs_split_no_lines(ultari):
    reader, writer = os.pipe()
    code = "import os, sys\nfor _ in range(1500): os.write(1, sys.argv[1].encode() * 999 + b'\\n')"
    for letter in "ab":
        ultari.start("/usr/bin/python3", "-c", code, letter, stdout=writer)
    os.close(writer)
    with open(reader) as lines:
        assert sorted(lines) == ["a" * 999 + "\n"] * 1500 + ["b" * 999 + "\n"] * 1500


def test_closed_reader_gives_sigpipe(ultari):
    process = ultari.start("yes")
    assert process.stdout.readline() == "y\n"
    process.stdout.close()
    assert (process.stderr.read(), process.wait(TIMEOUT)) == ("", 128 + signal.SIGPIPE)


def test_closing_a_stream_shows_outside(ultari):
    feeder = ultari.spawn("yes")
    process = ultari.start("sh", "-c", "exec <&- >&-; sleep 60", stdin=feeder.stdout)
    feeder.stdout.close()
    assert process.stdout.read() == ""
    assert feeder.wait(TIMEOUT) == -signal.SIGPIPE
    assert process.poll() is None


def test_dev_stdout_and_stderr_open(ultari):
    script = "echo out >/dev/stdout && echo err >/dev/stderr"
    result = ultari.sh(script)
    assert (result.ok(), result.stderr) == ("out\n", "err\n")
    ultari.sh(script, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL).ok()
    with open(ultari.home / "out", "w") as out, open(ultari.home / "err", "a") as err:
        ultari.sh(script, stdout=out, stderr=err).ok()
    assert [(ultari.home / name).read_text() for name in ("out", "err")] == ["out\n", "err\n"]


def test_output_file_shares_its_offset(ultari):
    with open(ultari.home / "out", "wb", buffering=0) as out:
        out.write(b"before\n")
        ultari.run("echo", "inside", stdout=out).ok()
        out.write(b"after\n")
    assert (ultari.home / "out").read_text() == "before\ninside\nafter\n"


def test_log_opened_for_appending_keeps_its_past(ultari):
    (ultari.home / "log").write_text("old\n")
    with open(ultari.home / "log", "a") as log:
        ultari.sh("truncate -s 0 /dev/stdout; echo new >/dev/stdout", stdout=log).ok()
    assert (ultari.home / "log").read_text() == "old\nnew\n"


def test_a_command_that_reads_its_own_output_is_stopped(ultari):
    out = ultari.work / "out"
    out.write_text(("x" * 999 + "\n") * 4000)
    with out.open("a") as log:
        result = ultari.sh("exec head -c 200M out", stdout=log)
    assert result.returncode != 0 and "keeps reading the file" in result.stderr
    assert out.stat().st_size < 50 << 20


def test_much_output_to_a_file_that_the_host_reads_is_whole(ultari):
    out = ultari.work / "out"
    with out.open("a+") as log:
        ultari.sh("head -c 40M /dev/zero", stdout=log).ok()
    assert out.stat().st_size == 40 << 20


def test_output_pipe_cannot_be_read_back(ultari):
    reader, writer = os.pipe()
    with open(reader, "rb", buffering=0) as ours, open(writer, "wb", buffering=0) as theirs:
        theirs.write(b"earlier")
        result = ultari.sh("dd if=/dev/fd/3 iflag=nonblock 3>&1 >&2", stdout=theirs)
        assert "earlier" not in result.stderr
        assert ours.read(100) == b"earlier"


def test_network_socket_stays_outside(ultari):
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()) as near, server.accept()[0] as far:
            far.sendall(b"hello\n")
            script = "head -n 1; stat -L -c %F /dev/stdin /dev/stdout"
            ultari.sh(script, stdin=near, stdout=near).ok()
            near.close()
            assert far.makefile().read() == "hello\nfifo\nfifo\n"


def test_device_on_stdin(ultari):
    with open("/dev/zero") as zero:
        assert ultari.run("head", "-c", 200_000, stdin=zero).ok() == "\0" * 200_000


def test_directory_is_refused(ultari):
    folder = os.open(ultari.home, os.O_RDONLY)
    result = ultari.run("touch", "ran", stdin=folder)
    os.close(folder)
    assert result.returncode == 1 and "standard input is a directory" in result.stderr
    assert not (ultari.work / "ran").exists()


def test_lost_output_is_an_error(ultari):
    with open("/dev/full", "w") as full:
        result = ultari.run("echo", "text", stdout=full)
    assert result.returncode == 74
    assert "cannot write to standard output: No space left" in result.stderr


@pytest.mark.parametrize("closed", [[0], [1], [2], [0, 1, 2]])
def test_closed_streams_stay_closed(ultari, closed):
    script = 'for n in 0 1 2; do [ -e /proc/$$/fd/$n ] || gone="$gone $n"; done; echo $gone >gone'
    ultari.sh(script, preexec_fn=lambda: [os.close(fd) for fd in closed]).ok()
    assert (ultari.work / "gone").read_text().split() == [str(fd) for fd in closed]
