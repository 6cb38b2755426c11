//! `feedmill run` and `feedmill demo` with the embedded cluster.

use std::{env, fs, path::Path, process::Command};

use crate::support::*;

/// Stores the validation recipe's results in a file called `name`, has Pillow check them, and returns the run's notes.
fn run_and_compare(data: &Path, name: &str, flags: &[&str]) -> String {
    let out = tempfile::tempdir().unwrap();
    let archive = out.path().join(name);
    let mut run = feedmill();
    run.args(["run", "examples/imagenet-val.json", "--data"]).arg(data).args(flags).arg("-o").arg(&archive);
    let notes = stderr(&succeed(&mut run));
    assert_eq!(fs::read_dir(out.path()).unwrap().count(), 1);

    let python = repository().join(env::var_os("FEEDMILL_TEST_PYTHON").unwrap_or(".venv/bin/python".into()));
    assert!(python.exists(), "{} is missing; run `make test`", python.display());
    succeed(
        Command::new(python)
            .arg(repository().join("cli/tests/cluster/check_validation.py"))
            .args([&archive, data]),
    );
    notes
}

#[test]
fn validation_of_the_photos_gives_pillows_pixels() {
    let Some(photos) = shared_images("photos") else { return };
    run_and_compare(&photos, "val.npz", &[]);
}

#[test]
fn odd_files_and_every_format_give_pillows_pixels_in_mixed_batches_though_all_are_named_jpg() {
    let (Some(odd), Some(formats)) = (shared_images("odd"), shared_images("formats")) else { return };
    let children = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let (data, mut files) = (tempfile::tempdir().unwrap(), 0);
    for folder in children(&formats).filter(|path| path.is_dir()).chain([odd]) {
        let class = data.path().join(folder.file_name().unwrap());
        fs::create_dir(&class).unwrap();
        let mut pending = vec![folder];
        while let Some(path) = pending.pop() {
            if path.is_dir() {
                pending.extend(children(&path));
            } else {
                files += 1;
                fs::copy(&path, class.join(format!("{}.{files}.jpg", path.file_name().unwrap().display())))
                    .unwrap();
            }
        }
    }
    assert_eq!(files, 500);
    run_and_compare(data.path(), "val.npz", &[]);
}

#[test]
fn both_formats_hold_pillows_pixels_and_leave_skipped_files_out() {
    let data = dataset(7);
    let bad = file(data.path(), 3, 7);
    fs::write(&bad, "").unwrap();
    for name in ["val.npz", "val.safetensors"] {
        let notes = run_and_compare(data.path(), name, &["--on-error", "skip", "--batch-size", "3"]);
        assert!(notes.contains(bad.to_str().unwrap()), "{notes}");
    }
}

#[test]
fn mistakes_are_named_before_any_work() {
    let data = dataset(1);
    let typo = data.path().join("typo.json");
    fs::write(&typo, TRAIN.replace("flip", "flop")).unwrap();
    let val = "examples/imagenet-val.json";
    for (args, expected) in [
        (&[typo.to_str().unwrap()][..], "step 3"),
        (&["absent.json"], "absent.json"),
        (&[val, "--batch-size", "0"], "batch size is 0"),
        (&[val, "--rank", "2", "--world-size", "2"], "rank is 2"),
        (&[val, "-o", "val.txt"], ".npz or .safetensors"),
        (&[val, "-o", "absent/val.npz"], "cannot write absent/val.npz"),
    ] {
        let error = fail(feedmill().arg("run").args(args).arg("--data").arg(data.path()));
        assert!(error.starts_with("error: ") && error.contains(expected), "{error}");
    }
}

#[test]
fn the_demo_draws_its_own_dataset_and_pictures_a_batch() {
    let folder = tempfile::tempdir().unwrap();
    let output = succeed(feedmill().args(["demo", "--samples", "12"]).current_dir(&folder));
    assert!(String::from_utf8_lossy(&output.stdout).contains("12 samples"));
    let picture = image::open(folder.path().join("feedmill-demo.png")).unwrap().into_rgb8();
    assert_eq!(picture.dimensions(), (8 * 226 - 2, 2 * 226 - 2));
    assert!(picture.pixels().collect::<std::collections::HashSet<_>>().len() > 1000);
}
