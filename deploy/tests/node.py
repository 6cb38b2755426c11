"""A real Kubernetes in one container, whose namespaces, cgroups and volume Docker removes with it."""

import json
import subprocess
from contextlib import contextmanager

from support import CHART, DEPLOY, PATIENCE, TOOLS, run, until


class Node:
    def __init__(self, container):
        self.exec = ["docker", "exec", "--interactive", container]

    def run(self, *command, input=""):
        return run(*self.exec, *command, input=input)

    def kubectl(self, *arguments, input=""):
        return self.run("kubectl", *arguments, input=input)

    def get(self, *arguments):
        return json.loads(self.kubectl("get", "--output=json", *arguments))

    def create(self, *objects, options=()):
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        return self.kubectl("create", "--filename=-", *options, input=items)

    def helm(self, *arguments, values=None):
        given = ["--values=-"] if values else []
        return self.run("helm", *arguments, *given, f"--timeout={PATIENCE}s", input=json.dumps(values))

    def load(self, *tags):
        with subprocess.Popen(["docker", "save", *tags], stdout=subprocess.PIPE) as save:
            run(*self.exec, "ctr", "--namespace=k8s.io", "images", "import", "-", stdin=save.stdout)


@contextmanager
def start(images):
    mounts = {
        TOOLS: "/tools",
        CHART: "/chart",
        DEPLOY / "samples": "/samples",
        DEPLOY / "tests/node.sh": "/node.sh",
    }
    container = run(
        *["docker", "create", "--network=none", "--cgroupns=private", "--hostname=node"],
        *[f"--cap-add={name}" for name in ("SYS_ADMIN", "NET_ADMIN", "SYS_PTRACE")],
        *["--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined"],
        *["--volume=/state", "--tmpfs=/run:exec", *(f"--volume={a}:{b}:ro" for a, b in mounts.items())],
        *["--env=PATH=/usr/sbin:/usr/bin:/tools/bin", "--env=KUBECONFIG=/state/kubeconfig"],
        *[images["node"], "bash", "/node.sh", images["pause"]],
    ).strip()
    try:
        run("docker", "start", container)
        node = Node(container)

        def is_ready():
            is_running = run("docker", "inspect", "--format={{.State.Running}}", container) == "true\n"
            assert is_running, run("sh", "-c", f"docker logs {container} 2>&1")
            return node.kubectl("wait", "--for=condition=Ready", "node/node")

        until(is_ready, "the node")
        yield node
    finally:
        run("docker", "rm", "--force", "--volumes", container)
