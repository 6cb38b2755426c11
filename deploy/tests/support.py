"""Commands, waiting, and a trainer whose batches are compared."""

import json
import subprocess
import threading
import time
from pathlib import Path

import yaml

DEPLOY = Path(__file__).resolve().parent.parent
REPOSITORY = DEPLOY.parent
CHART = DEPLOY / "helm/feedmill"
TOOLS = REPOSITORY / ".tools/deploy"
TRAINER = (DEPLOY / "tests/trainer.py").read_text()
PATIENCE = 600


class CommandFailed(Exception):
    pass


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise CommandFailed(f"{done.args}\n{done.stdout[-4000:]}\n{done.stderr[-4000:]}")
    return done.stdout


def until(check, what):
    """The first true result. A command that fails counts as not yet."""
    deadline = time.monotonic() + PATIENCE
    while True:
        try:
            if result := check():
                return result
        except CommandFailed as error:
            result = error
        assert time.monotonic() < deadline, f"gave up waiting for {what}: {result}"
        time.sleep(2)


def render(**values):
    """The chart's objects by kind and name."""
    helm = [TOOLS / "bin/helm", "template", "feedmill", CHART, "--namespace=ml", "--values=-"]
    objects = filter(None, yaml.safe_load_all(run(*helm, input=json.dumps(values))))
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


def ready_workers(status):
    """How many samples each has prepared, by its address."""
    workers = json.loads(status)["workers"]
    return {each["worker"]: each["prepared_samples"] for each in workers if each["state"] == "ready"}


class Trainer:
    """Runs trainer.py with a command that ends in `python3`, and gathers its batches' digests."""

    def __init__(self, *python, step_seconds):
        command = [*map(str, python), "-c", TRAINER, str(step_seconds)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.digests = []
        threading.Thread(target=self.gather, daemon=True).start()

    def gather(self):
        for line in self.process.stdout:
            self.digests.append(line.strip())

    def take(self, batches=20):
        """Waits for that many more, which by default are more than it has prefetched."""
        goal = len(self.digests) + batches
        until(lambda: len(self.digests) >= goal or self.process.poll() is not None, "batches")
        assert len(self.digests) >= goal, "the trainer has failed"

    def pace(self, step_seconds):
        print(step_seconds, file=self.process.stdin, flush=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        # kubectl does not always pass on the end of its input.
        if self.process.poll() is None:
            self.pace("")
        self.process.wait(PATIENCE)


def assert_unchanged(digests, images):
    """Compares with a run in one process, which nothing disturbs."""
    alone = ["docker", "run", "--rm", "--interactive", "--network=none", images["trainer"]]
    with Trainer(*alone, step_seconds=0) as reference:
        reference.take(len(digests))
    assert digests == reference.digests[: len(digests)]
    assert len(set(digests)) == len(digests)
    print(f"{len(digests)} batches were unchanged")
