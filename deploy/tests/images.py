"""Builds every image that the tests run from Debian's packages, so that none is pulled."""

import os
import shutil
import tempfile
from pathlib import Path

from support import DEPLOY, REPOSITORY, TOOLS, run

RELEASE = "trixie"
STAGES = ["runtime", "python-runtime", "build", "trainer", "feedmill"]
INSTALL = "RUN apt-get update && apt-get install -y --no-install-recommends"
# What stands in for the images of others: the base, and the rest of a Dockerfile.
STAND_INS = {
    "redis": ("base", f"{INSTALL} redis-server"),
    "prometheus": (
        "base",
        (
            f"{INSTALL} prometheus\nUSER nobody\nWORKDIR /tmp\n"
            'ENTRYPOINT ["prometheus", "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=data"]'
        ),
    ),
    "node": (
        "base",
        f"{INSTALL} containerd runc containernetworking-plugins iptables iproute2 openssl",
    ),
    "pause": ("base", 'USER 65535\nENTRYPOINT ["sleep", "infinity"]'),
}
# Unless they are built from source: the Dockerfile's stage, and the files of the debug build that are added.
PROGRAM = {"feedmill": "/usr/local/bin/"}
EXTENSION = {"libfeedmill_python.so": "/usr/lib/python3/dist-packages/feedmill/_native.abi3.so"}
PRODUCTS = {"feedmill": ("runtime", PROGRAM), "trainer": ("python-runtime", PROGRAM | EXTENSION)}


def debian():
    """A root file system as a tar file, which is kept with the tools."""
    archive = TOOLS / f"{RELEASE}.tar"
    if not archive.exists():
        with tempfile.TemporaryDirectory() as root:
            # Its mounts end with their namespace, however it ends.
            run(
                "unshare",
                "--mount",
                "debootstrap",
                "--variant=minbase",
                "--include=ca-certificates",
                RELEASE,
                root,
            )
            os.chmod(root, 0o755)
            unfinished = archive.with_suffix(".tmp")
            run(
                "tar",
                "-C",
                root,
                "--exclude=*.deb",
                "--exclude=./var/lib/apt/lists/*",
                "-cf",
                unfinished,
                ".",
            )
        unfinished.rename(archive)
    return archive


class Images:
    """`images[name]` builds the image at its first use, and gives its tag."""

    def __init__(self, from_source):
        self.from_source = from_source
        self.tags = {}

    def __getitem__(self, name):
        if name not in self.tags:
            tag = f"feedmill.test/{name}:{'source' if self.from_source and name in PRODUCTS else 'test'}"
            self.build(name, tag)
            self.tags[name] = tag
        return self.tags[name]

    def remove(self):
        for tag in reversed(self.tags.values()):
            run("docker", "image", "rm", tag)

    def build(self, name, tag):
        if name == "debian":
            if not run("docker", "image", "ls", "--quiet", tag):
                run("docker", "import", debian(), tag)
        elif name == "base":
            # The images trust what this machine trusts, as behind a company's proxy.
            authorities = {"authorities": Path("/usr/local/share/ca-certificates")}
            self.extend(
                tag,
                "debian",
                f"COPY authorities {authorities['authorities']}\nRUN update-ca-certificates",
                authorities,
            )
        elif name == "rust":
            toolchain = Path(run("rustc", "--print=sysroot").strip())
            steps = f"{INSTALL} gcc libc6-dev\nCOPY rust /usr/local"
            self.extend(tag, "base", steps, {f"rust/{part}": toolchain / part for part in ("bin", "lib")})
        elif name in STAND_INS:
            self.extend(tag, *STAND_INS[name])
        elif name in PRODUCTS and not self.from_source:
            stage, files = PRODUCTS[name]
            built = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target") / "debug"
            steps = "\n".join(f"COPY {file} {place}" for file, place in files.items())
            self.extend(tag, stage, steps, {file: built / file for file in files})
        else:
            bases = {"BASE_IMAGE": self["base"]}
            if self.from_source:
                bases["RUST_IMAGE"] = self["rust"]
            # Docker builds the stages before its target too. With a tag, each is removed at the end.
            for earlier in STAGES[: STAGES.index(name)]:
                self[earlier]
            arguments = [f"--build-arg={key}={value}" for key, value in bases.items()]
            docker_build(tag, f"--file={DEPLOY}/Dockerfile", f"--target={name}", *arguments, REPOSITORY)

    def extend(self, tag, base, steps, files=None):
        with tempfile.TemporaryDirectory() as context:
            for name, source in (files or {}).items():
                (shutil.copytree if source.is_dir() else shutil.copy)(source, Path(context, name))
            Path(context, "Dockerfile").write_text(f"FROM {self[base]}\n{steps}\n")
            docker_build(tag, context)


def docker_build(tag, *arguments):
    run("docker", "build", "--force-rm", f"--tag={tag}", *arguments)
