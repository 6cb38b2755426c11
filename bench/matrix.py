"""Times each feature through each interface, beside the fastest peer, and writes one JSON file.

    pip install .
    python bench/matrix.py PHOTOS                      # all rows
    python bench/matrix.py PHOTOS --rows cuda 'batch*'   # these, with their peers

It prints Markdown tables, and draws an SVG chart beside the file. A row that fails or hangs is recorded with
its error, and the file is written after each row. bench/README.md has the method.
"""

import argparse
import json
import os
import resource
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

import inputs
from harness import CORES, REPOSITORY, RUNS, SECONDS, Result
from hosts import WAYS, kind_for
from report import RATE, report
from rig import Rig
from rows import (
    DALI_ALL_CORES,
    DALI_RETUNED,
    DALI_SWEEP,
    DEFAULT_PREFETCH,
    HEADLINES,
    ROWS,
    DaliSetting,
    Row,
    Trial,
)

# With room for the DataLoader's batches.
SCRATCH_BYTES = 24 << 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    add = parser.add_argument
    add("photos", type=Path, help="a folder of JPEGs, from which the datasets are made")
    add("-o", "--output", type=Path, default=Path("feedmill-bench.json"))
    add("--rows", nargs="+", default=["*"], metavar="PATTERN", help=" ".join(row.name for row in ROWS))
    add("--skip", nargs="+", default=[], metavar="PATTERN", help="rows to leave out, peers too")
    add("--seconds", type=float, default=2, help="the length of an ordinary row's run")
    add("--runs", type=int, default=1, help="how many runs to take the median of")
    add("--headlines", nargs="*", default=HEADLINES, metavar="PATTERN", help="the rows that run longer")
    add("--headline-seconds", type=float, default=SECONDS)
    add("--headline-runs", type=int, default=RUNS)
    add("--sweep-seconds", type=float, default=0.7, help="for each of DALI's settings; 0 takes the first")
    add("--patience", type=float, default=25, help="the seconds that a row may take beyond its runs")
    add("--budget", type=float, default=3600, help="the seconds for everything; later rows are left out")
    add("--prefetch", type=int, help="the samples that Feedmill works ahead [default: its own]")
    add("--program", help="the feedmill program [default: the Python package's]")
    add("--dali-file", type=Path, help="a serialized DALI training pipeline, for that row")
    add("--engine-rate", default="", help="the engine's example of that name, for its row")
    add("--weed", type=Path, help="SeaweedFS's program, for the rows on S3")
    add("--cpu-driver", help="lavapipe's ICD file for the row without a GPU, if it is not installed")
    add("--scratch", type=Path, help="for 12 GB of datasets [default: /dev/shm, if it has room]")
    add("--device", default="cuda", choices=["cuda", "cpu"], help="cpu only tries the benchmark out")
    add(
        "--shrink",
        type=int,
        default=1,
        help="divides datasets, batches and prefetch, to try the benchmark out",
    )
    args = parser.parse_args()
    for pattern in args.rows + args.skip + args.headlines:
        if not any(fnmatch(row.name, pattern) for row in ROWS):
            parser.error(f"no row is called {pattern}")
    if not inputs.find_images(args.photos):
        parser.error(f"there are no JPEGs under {args.photos}")
    return args


def default_scratch() -> Path | None:
    """Memory spares the wait for a disk to write the datasets, which are read from memory anyway."""
    memory = Path("/dev/shm")
    return memory if memory.is_dir() and shutil.disk_usage(memory).free > SCRATCH_BYTES else None


def matches(row: Row, patterns: list[str]) -> bool:
    return any(fnmatch(row.name, pattern) for pattern in patterns)


def chosen_rows(args: argparse.Namespace) -> list[Row]:
    wanted = [row for row in ROWS if matches(row, args.rows) and not matches(row, args.skip)]
    names = {name for row in wanted for name in (row.name, *row.peers)}
    rows = [row for row in ROWS if row.name in names and not matches(row, args.skip)]
    return [
        replace(row, batch_size=max(row.batch_size // args.shrink, min(row.batch_size, 2))) for row in rows
    ]


def lacking_flag(row: Row, args: argparse.Namespace) -> str | None:
    needs = {
        "dali-file": row.recipe == "dali-file",
        "engine-rate": row.way == "engine",
        "weed": "s3" in row.cluster,
    }
    return next(
        (flag for flag, needed in needs.items() if needed and not vars(args)[flag.replace("-", "_")]), None
    )


def write_pipelines(folder: Path, dali_file: Path | None) -> dict[str, Path]:
    """The file of each recipe."""
    examples = REPOSITORY / "examples"
    files = {"train": examples / "imagenet-train.json", "val": examples / "imagenet-val.json"}
    files |= {name: examples / f"{name}.json" for name in ("deit", "simclr")}
    files |= {"dali-file": dali_file} if dali_file else {}
    changed_steps = {
        "train-u8": (3, {"op": "transpose", "name": "normalized", "layout": "chw"}),
        "train-32": (1, {"op": "random_resized_crop", "size": 32}),
    }
    for name, (index, step) in changed_steps.items():
        pipeline = json.loads(files["train"].read_text())
        pipeline["steps"][index] = step
        files[name] = folder / f"{name}.json"
        files[name].write_text(json.dumps(pipeline))
    return files


def describe_machine() -> str:
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--id=0", "--query-gpu=name", "--format=csv,noheader"]
        return f"{subprocess.check_output(query, text=True, timeout=10).strip()}, {CORES} cores"
    return f"{CORES} cores"


class Matrix:
    def __init__(self, args: argparse.Namespace, rig: Rig, pipelines: dict[str, Path]) -> None:
        self.args, self.rig, self.pipelines = args, rig, pipelines
        self.sweep: list[Result] = []

    def trial(self, row: Row, dali: DaliSetting = DALI_SWEEP[0]) -> Trial:
        args = self.args
        is_headline = matches(row, args.headlines)
        return Trial(
            row,
            data=str(self.rig.data / row.data),
            pipeline=str(self.pipelines[row.recipe]),
            seconds=args.headline_seconds if is_headline else args.seconds * row.stretch,
            runs=args.headline_runs if is_headline else args.runs,
            device=args.device,
            prefetch=args.prefetch or DEFAULT_PREFETCH // args.shrink,
            program=self.rig.program,
            engine_rate=args.engine_rate,
            coordinator="",
            dali=dali,
        )

    def best_dali_setting(self) -> DaliSetting:
        """Sweeps the settings on the base row, once."""
        if not self.sweep and self.args.sweep_seconds:
            base = replace(Row("sweep", "", "dali"), batch_size=max(Row.batch_size // self.args.shrink, 2))
            for setting in DALI_SWEEP:
                result = self.rig.run(
                    replace(self.trial(base, setting), seconds=self.args.sweep_seconds, runs=1)
                )
                self.sweep.append({**result, "setting": vars(setting)})
                tell(f"  DALI, {setting}", result)
                if sum("error" in each for each in self.sweep) > 1:
                    break
        return DaliSetting(**fastest(self.sweep)["setting"]) if self.sweep else DALI_SWEEP[0]

    def measure(self, row: Row) -> Result:
        if not row.way.startswith("dali"):
            return self.rig.run(self.trial(row))
        settings = [self.best_dali_setting()]
        if (
            row.name.split(".")[0] in DALI_RETUNED
            and row.name != "deit.dali"
            and DALI_ALL_CORES not in settings
        ):
            settings.append(DALI_ALL_CORES)
        return fastest([self.rig.run(self.trial(row, setting)) for setting in settings])


def fastest(results: list[Result]) -> Result:
    return max(results, key=lambda result: result.get(RATE, 0))


def tell(what: str, result: Result) -> None:
    outcome = f"{result[RATE]:,.0f} images/s" if RATE in result else result["error"]
    print(f"{what}: {outcome}", file=sys.stderr, flush=True)


def main() -> None:
    started, args = time.monotonic(), parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
    # The delaying proxy has two sockets for each request in flight.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    for name in [name for name in os.environ if name.startswith(("AWS_", "FEEDMILL_COORDINATOR"))]:
        del os.environ[name]

    rows = chosen_rows(args)
    runnable = [row for row in rows if not lacking_flag(row, args)]
    flags = {name: str(value) for name, value in vars(args).items()}
    results: Result = {"version": 1, "machine": describe_machine(), "flags": flags, "rows": {}}
    with ExitStack() as stack:
        scratch = Path(
            stack.enter_context(tempfile.TemporaryDirectory(dir=args.scratch or default_scratch()))
        ).resolve()
        os.environ["XDG_STATE_HOME"] = str(scratch)
        os.environ.pop("FEEDMILL_TOKEN_FILE", None)
        os.environ["FEEDMILL_TOKEN"] = secrets.token_hex(32)
        rig = stack.enter_context(Rig(args, scratch, deadline=started + args.budget))
        matrix = Matrix(args, rig, write_pipelines(scratch, args.dali_file))
        results["dali_sweep"] = matrix.sweep

        rig.start_hosts({kind_for(row) for row in runnable})
        names = sorted({"photos", *(row.data for row in runnable)})
        unmade = inputs.make(names, inputs.find_images(args.photos), rig.data, args.shrink)
        rig.wait_for_hosts()
        if any(row.is_ours for row in runnable):
            warm_up = Row(
                "warm-up", "", "cli", batch_size=max(Row.batch_size // args.shrink, 2), peers=("dali",)
            )
            tell("warm-up", rig.run(replace(matrix.trial(warm_up), seconds=0.5, runs=1)))

        for row in rows:
            began = time.monotonic()
            if flag := lacking_flag(row, args):
                result = {"error": f"it needs --{flag}"}
            elif row.data in unmade:
                result = {"error": f"cannot make its dataset: {unmade[row.data]!r}"}
            else:
                result = matrix.measure(row)
            took = time.monotonic() - began
            results["rows"][row.name] = {**vars(row), "who": WAYS[row.way][2], **result, "took_seconds": took}
            partial = args.output.with_name(f"{args.output.name}.partial")
            partial.write_text(json.dumps(results, indent=1), encoding="utf-8")
            partial.replace(args.output)
            tell(f"[{time.monotonic() - started:3.0f} s] {row.name}", result)
        report(args.output)


if __name__ == "__main__":
    main()
