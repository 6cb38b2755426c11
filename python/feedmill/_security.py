"""How a client proves itself to a cluster, and checks the cluster."""

import os
from dataclasses import dataclass, field

File = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Security:
    """The token and TLS settings. Each that is left out comes from its `FEEDMILL_*` variable.

    Args:
        token, token_file: The cluster's secret, or a file that holds it. Without either, this user's own
            servers on this machine get the token that they have made.
        tls: Use TLS. Any other `tls_` setting, or an https:// coordinator, implies it.
        tls_ca: Who signs the servers' certificates. By default, the system's authorities.
        tls_cert, tls_key: This client's certificate and key, for mutual TLS.
        tls_name: The name in the servers' certificates, if not the host that is called.
        trusted_network: Allows the token to travel beyond loopback without TLS.
    """

    token: str | None = field(default=None, repr=False)
    token_file: File | None = None
    tls: bool = False
    tls_ca: File | None = None
    tls_cert: File | None = None
    tls_key: File | None = None
    tls_name: str | None = None
    trusted_network: bool = False


def flags(security: Security | None) -> list[str]:
    """The settings as the program's flags, so that both read them alike."""
    given = {f"--{name.replace('_', '-')}": value for name, value in vars(security or Security()).items()}
    return [
        flag if value is True else f"{flag}={os.fspath(value)}"
        for flag, value in given.items()
        if value not in (None, False)
    ]
