"""Makes certificates, and looks for a secret where it must not be."""

from pathlib import Path

from harness.programs import run


def make_certificate(name: str) -> Path:
    """For 127.0.0.1. Writes NAME.key and NAME.crt, and returns NAME.pem, which has both."""
    words = f"req -x509 -newkey ed25519 -nodes -keyout {name}.key -out {name}.crt -subj /CN={name}"
    run("openssl", *words.split(), "-addext", "subjectAltName=IP:127.0.0.1")
    pem = Path(f"{name}.pem")
    pem.write_text(Path(f"{name}.key").read_text() + Path(f"{name}.crt").read_text())
    return pem


def files_that_hold(folder: Path, text: str) -> list[Path]:
    files = (path for path in folder.rglob("*") if path.is_file())
    return [path for path in files if text.encode() in path.read_bytes()]
