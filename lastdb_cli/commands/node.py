"""lastdb node"""

import os
import plistlib
import shlex
import signal
import subprocess
import sys
import time
from typing import Annotated, Literal

import msgspec
import typer

from lastdb_cli import invocation, kill_switch, output
from lastdb_cli.options import JsonOption, examples, group
from node.client import Client
from node.errors import Conflict, Invalid, NodeError, Unavailable
from node.system import environment
from node.system.home import LOCK_POLL_SECS, LOCK_WAIT_SECS, Home
from node.wire import routes
from node.wire.base import Nothing
from node.wire.status import NodeInfo

app = group("node", "Run the daemon that serves the home and sweeps it.", "lastdb node start")


def _check_environment() -> None:
    """Each of these refuses a bad value."""
    environment.sweep_enabled()
    environment.tick_secs()


def _run_line(home: Home) -> list[str]:
    # -P: a folder named `node` in the working directory must not be imported.
    return [sys.executable, "-P", "-m", "lastdb_cli", "--data-dir", str(home.path), "node", "run"]


@app.command(epilog=examples("lastdb node run", "LASTDB_TTL_SWEEP=0 lastdbd --data-dir /srv/lastdb"))
def run(as_json: JsonOption = False) -> None:
    """Run the node in the foreground. SIGTERM or Ctrl-C ends it.

    `lastdbd` is the same command; give it --data-dir DIR to choose the home.
    """
    from node import daemon

    daemon.run(invocation.connect().home)


@app.command(epilog=examples("lastdb node start"))
def start(as_json: JsonOption = False) -> None:
    """Start the node in the background. Returns once it answers."""
    client = invocation.connect()
    environment.sweep_enabled()
    running = client.daemon()
    info = running or _spawn(client)
    kill_switch.require_obeyed(daemon_sweeps=info.sweep_enabled)
    if not info.sweep_enabled:
        output.note(f"The kill switch {environment.KILL_SWITCH}=0 is set for this node, so it erases nothing.")
    if not invocation.current.as_json:
        output.note(f"The node is {'already ' * bool(running)}running as process {info.pid}. For apps to find it:")
    output.show(info, lambda _: [f"export LASTDB_HOME={shlex.quote(str(client.home.path))}"])


def _spawn(client: Client) -> NodeInfo:
    child = subprocess.Popen(
        [*_run_line(client.home), "--json"],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    while (exited := child.poll() is not None, info := client.daemon()) == (False, None):
        time.sleep(0.01)
    if info:
        if not exited and info.pid != child.pid:  # another start won; this child must not take over later
            child.terminate()
        return info
    if said := child.communicate()[0]:
        raise NodeError.from_document(
            Invalid.status if child.returncode == 2 else Conflict.status, msgspec.json.decode(said)
        )
    raise Unavailable(f"The node exited with status {child.returncode} as it started.", "lastdb node run")


@app.command(epilog=examples("lastdb node stop"))
def stop(as_json: JsonOption = False) -> None:
    """Stop the node. Returns once it has let go of the home."""
    client = invocation.connect()
    stopped = _stop(client)
    document = {"ok": True, "user_hash": client.user_hash, "stopped": stopped}
    output.show(document, lambda _: ["The node has stopped." if stopped else "The node was not running."])


def _stop(client: Client) -> bool:
    """Whether a node was running."""
    try:
        if not (info := client.call(routes.STOP, Nothing())).running:
            return False
        pid = info.pid
    except Unavailable as error:
        if error.code != "no_socket" or not (holder := client.home.holder()) or not holder.pid:
            raise
        if not holder.can_be_signalled:
            error.hint = "It runs in another container or on another machine. Send it SIGTERM there."
            raise
        os.kill(pid := holder.pid, signal.SIGTERM)
    # The lock may never be seen free, since a busy program takes the home as soon as the node lets go.
    deadline = time.monotonic() + LOCK_WAIT_SECS
    while (holder := client.home.holder()) and holder.pid in (pid, None):
        if time.monotonic() > deadline:
            raise Unavailable(
                f"The node was told to stop, but {holder.description} still holds the home.",
                "Wait for it, or end it with SIGKILL, which loses no acknowledged write.",
                code="locked",
            )
        time.sleep(LOCK_POLL_SECS)
    return True


@app.command(epilog=examples("lastdb node restart", "LASTDB_TTL_SWEEP=1 lastdb node restart"))
def restart(as_json: JsonOption = False) -> None:
    """Stop the node and start it in the background, as after an upgrade or a change to config.toml.

    Programs that use the Python client carry on meanwhile. A node that runs under the kill switch keeps it, unless this
    shell sets LASTDB_TTL_SWEEP.
    """
    from node import config

    client = invocation.connect()
    # A setting that would stop the new node must not cost the old one.
    _check_environment()
    config.load(client.home.config)
    if (holder := client.home.holder()) and holder.restart:
        raise Conflict(
            "A service manager or a container runs this node, so it must do the restart.",
            holder.restart,
            code="managed",
        )
    if not os.environ.get(environment.KILL_SWITCH, "").strip() and not _sweeps(client):
        os.environ[environment.KILL_SWITCH] = "0"
    _stop(client)
    start()


def _sweeps(client: Client) -> bool:
    """False only for a daemon that runs under the kill switch."""
    if info := client.daemon():
        return info.sweep_enabled
    return (holder := client.home.holder()) is None or holder.sweeps


@app.command(epilog=examples("lastdb node token", "lastdb node token --new"))
def token(
    new: Annotated[bool, typer.Option("--new", help="Replace it. The old one stops working at once.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Print the token that collectors give to write over TCP, as their InfluxDB token or password."""
    from node import config
    from node.system import write_token

    home = invocation.connect().home
    if config.load(home.config).write_listen is None:
        output.note(f'No port takes writes yet. Add write_listen = "127.0.0.1:8086" to {home.config}, then restart.')
    secret = write_token.obtain(home, new=new)
    output.show({"ok": True, "token": secret}, lambda _: [secret])


@app.command(
    epilog=examples(
        "lastdb node service > ~/.config/systemd/user/lastdb.service",
        "lastdb node service --kind launchd > ~/Library/LaunchAgents/lastdb.plist",
    )
)
def service(
    kind: Annotated[
        Literal["systemd", "launchd"] | None, typer.Option(help="The service manager. Default: this system's.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print a systemd user unit or a launchd plist for this home.

    The LASTDB_TTL_SWEEP and LASTDB_SELF_CHECK_SECS of this shell are carried into it.
    """
    line = _run_line(invocation.connect().home)
    if not all(word.isprintable() for word in line):
        raise Invalid("A service file cannot hold the control characters in this home's path.", "Rename it.")
    _check_environment()
    variables = {
        name: os.environ[name].strip() for name in (environment.KILL_SWITCH, environment.TICK) if name in os.environ
    }
    launchd = kind == "launchd" or (kind is None and sys.platform == "darwin")
    text = _launchd(line, variables) if launchd else _systemd(line, variables)
    output.show({"ok": True, "service": text}, lambda _: text.expandtabs(2).splitlines())


def _systemd(line: list[str], variables: dict[str, str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
    settings = "".join(f"Environment={name}={value}\n" for name, value in variables.items())
    start = " ".join(f'"{word.translate(escapes)}"' for word in line)
    return (
        "# Save as ~/.config/systemd/user/lastdb.service, then: systemctl --user enable --now lastdb\n"
        "# To keep it running after you log out, and to start it at boot: loginctl enable-linger\n"
        "[Unit]\nDescription=lastdb node\n"
        "# Give up on an error that lasts, such as a damaged store.\n"
        "StartLimitIntervalSec=300\nStartLimitBurst=5\n\n"
        f"[Service]\nExecStart={start}\n{settings}Restart=on-failure\nRestartSec=5\n"
        "# Status 2 is a bad setting, which no restart mends.\n"
        "RestartPreventExitStatus=2\n\n"
        "[Install]\nWantedBy=default.target\n"
    )


def _launchd(line: list[str], variables: dict[str, str]) -> str:
    agent = {"Label": "lastdb", "ProgramArguments": line, "EnvironmentVariables": variables}
    return plistlib.dumps(agent | {"RunAtLoad": True, "KeepAlive": {"SuccessfulExit": False}}).decode()
