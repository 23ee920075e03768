"""Makes a fleet's MQTT credentials: mosquitto's files, and a settings file for the collectors and for each device.

Run it again after editing the list. Devices keep their passwords, and those that left the list lose access.
"""

import argparse
import ipaddress
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import unicodedata
from collections import Counter
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from sightcheck import fleet
from sightcheck.runtime.common.disk import drafted, write_whole
from sightcheck.runtime.common.errors import SightcheckError
from sightcheck.runtime.common.text_files import read_toml
from sightcheck.runtime.messages.protocol import MAX_NAME_LENGTH, MONITOR_SEPARATOR, topic_name

AUTHORITY = """
[ca]
default_ca = own
[own]
database = index
serial = serial
default_md = sha256
policy = policy
copy_extensions = copy
[policy]
commonName = supplied
"""


def read_names(path: Path) -> list[str]:
    try:
        lines = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig")).splitlines()
    except UnicodeError:
        raise SightcheckError(f"{path} is not UTF-8: save it in that encoding.") from None
    names = [name for line in lines if (name := line.strip())]
    for name in names:
        if re.search(r'[,;"]', name) or not name.isprintable() or len(topic_name(name)) > MAX_NAME_LENGTH:
            raise SightcheckError(f"{path} has the line {name!r}: write one short name a line, and nothing else.")
    if not names:
        raise SightcheckError(f"{path} is empty: write one device's name on each line.")
    name, count = Counter(name.casefold() for name in names).most_common(1)[0]
    if count > 1:
        raise SightcheckError(f"{path} lists {name!r} more than once: give each device its own name.")
    known = set(names)
    for name in names:
        if owners := known & {name[:end] for end, letter in enumerate(name) if letter == MONITOR_SEPARATOR}:
            raise SightcheckError(f"{name!r} in {path} reads as a monitor of {min(owners)!r}: rename or remove it.")
    return names


def make_certificate(folder: Path, host: str) -> None:
    """Self-signed, and valid from 1970, so that a device whose clock was never set can verify it."""
    try:
        holder = f"IP:{ipaddress.ip_address(host)}"
    except ValueError:
        holder = f"DNS:{host}"
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "ca.conf").write_text(AUTHORITY)
        Path(scratch, "index").touch()
        for command in (
            "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout broker.key -out request "
            f"-subj /CN=sightcheck-broker -addext subjectAltName={holder}",
            "ca -config ca.conf -batch -selfsign -keyfile broker.key -in request -out broker.crt -outdir . -notext "
            "-rand_serial -startdate 700101000000Z -days 7300",
        ):
            subprocess.run(["openssl", *command.split()], cwd=scratch, check=True, capture_output=True)
        for name in "broker.key", "broker.crt":
            write_whole(folder / name, Path(scratch, name).read_bytes())


def write_login(path: Path, user: str, address: str, **settings: str) -> str:
    """Returns the line for mosquitto's password file. An existing file is kept, with whatever was added to it."""
    if not path.exists():
        url = f"mqtts://{quote(user)}:{secrets.token_urlsafe(24)}@{address}"
        settings |= {"mqtt": url, "mqtt-ca": "/etc/sightcheck/broker.crt"}
        lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        write_whole(path, "".join(lines).encode())
    login = urlsplit(str(read_toml(path).get("mqtt")))
    if not login.password or not login.netloc.lower().endswith(f"@{address.lower()}"):
        raise SightcheckError(f"{path} holds no login for {address}: give the same --host as before, or another --out.")
    return f"{user}:{unquote(login.password)}\n"


def write_passwords(path: Path, lines: list[str]) -> None:
    with drafted(path) as draft:
        draft.write_text("".join(lines))
        subprocess.run(["mosquitto_passwd", "-U", draft], check=True)


def make_credentials(names: list[str], host: str, out: Path) -> None:
    if not re.fullmatch(r"[A-Za-z0-9.-]+", host):
        raise SightcheckError(f"--host is {host!r}: give the broker's name or IPv4 address, with no scheme or port.")
    if out.exists() and any(out.iterdir()) and not (out / "collector.toml").exists():
        raise SightcheckError(f"{out} holds other files: give --out a new folder.")
    broker, devices = out / "broker", out / "devices"
    out.mkdir(parents=True, exist_ok=True)
    collector = write_login(out / "collector.toml", "collector", f"{host}:8884")
    devices.mkdir(exist_ok=True)
    broker.mkdir(exist_ok=True)
    for shipped in (Path(fleet.__file__).parent / "mosquitto").iterdir():
        if not (broker / shipped.name).exists():
            write_whole(broker / shipped.name, shipped.read_bytes())
    if not (broker / "broker.crt").exists():
        make_certificate(broker, host)

    files = {name: devices / f"{topic_name(name)}.toml" for name in names}
    logins = [write_login(file, topic_name(name), f"{host}:8883", id=name) for name, file in files.items()]
    write_passwords(broker / "devices.passwords", logins)
    write_passwords(broker / "collectors.passwords", [collector])
    # A stolen device's password must not come back with its name.
    for file in set(devices.glob("*.toml")) - set(files.values()):
        file.replace(file.with_suffix(".revoked"))
        print(f"Revoked {file.stem}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", type=Path, help="a file with one device's name on each line")
    parser.add_argument("--host", required=True, help="the broker's name or address, as the devices reach it")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    os.umask(0o077)
    try:
        names = read_names(arguments.devices)
        make_credentials(names, arguments.host, arguments.out)
    except (SightcheckError, OSError) as error:
        sys.exit(f"Error: {error}")
    print(f"Wrote the credentials of {len(names)} devices to {arguments.out}")


if __name__ == "__main__":
    main()
