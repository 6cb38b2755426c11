//! `feedmill index`, and the flags that say how a dataset is read.

use std::fs::{self, File};

use feedmill_dataset::Manifest;

use crate::support::*;

#[test]
fn a_saved_manifest_ignores_new_files_and_replaces_only_a_manifest() {
    let data = dataset(6);
    let index = |output: &str| {
        let mut command = feedmill();
        command.args(["index", ".", "-o", output]).current_dir(&data);
        command
    };
    succeed(&mut index("saved.manifest"));
    assert!(stdout(&succeed(&mut index("saved.manifest"))).starts_with("6 samples and 3 named classes"));
    assert!(fail(&mut index("class_0/0000.jpg")).contains("is not a manifest"));
    assert!(fail(&mut index("absent/saved.manifest")).contains("cannot write absent/saved.manifest"));

    fs::write(data.path().join("class_0/new.jpg"), "<html>").unwrap();
    let mut run = feedmill();
    run.args(["run", "examples/imagenet-val.json", "--data"]).arg(data.path().join("saved.manifest"));
    assert!(stdout(&succeed(&mut run)).starts_with("6 samples"));
}

#[test]
fn check_lists_every_bad_file_and_a_run_skips_the_same() {
    let data = dataset(300);
    let check = || feedmill().args(["index", "--check"]).arg(data.path()).output().unwrap();
    assert!(check().status.success());

    let [empty, page, cut, huge] = [0, 100, 256, 299].map(|id| file(data.path(), id, 300));
    fs::write(&empty, "").unwrap();
    fs::write(&page, "<html>").unwrap();
    File::options().write(true).open(&cut).unwrap().set_len(800).unwrap();
    File::options().write(true).open(&huge).unwrap().set_len(2 << 30).unwrap();
    let output = check();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("4 of 300 samples are bad"));

    let mut run = feedmill();
    run.args(["run", "examples/imagenet-val.json", "--on-error=skip", "--data"]).arg(data.path());
    let (listed, skipped) = (stdout(&output), stderr(&succeed(&mut run)));
    let expected = [(empty, "empty"), (page, "not a JPEG"), (cut, "truncated"), (huge, "the limit is")];
    assert_eq!(listed.lines().count(), expected.len());
    for (line, (path, cause)) in listed.lines().zip(expected) {
        assert!(line.starts_with(&format!("{}\t", path.display())) && line.contains(cause), "{line}");
        assert!(skipped.contains(&line.replace('\t', ": ")), "{skipped}");
    }
}

#[test]
fn a_class_map_in_any_form_keeps_the_labels_of_a_split_that_lacks_a_class() {
    let (data, out) = (dataset(3), tempfile::tempdir().unwrap());
    let (map, manifest) = (out.path().join("classes"), out.path().join("val.manifest"));
    succeed(feedmill().arg("index").arg(data.path()).arg("--save-class-map").arg(&map));
    fs::remove_dir_all(data.path().join("class_1")).unwrap();
    let index = |content: &[u8]| {
        fs::write(&map, content).unwrap();
        let mut command = feedmill();
        command.arg("index").arg(data.path()).arg("--class-map").arg(&map).arg("-o").arg(&manifest);
        command
    };
    let saved = fs::read(&map).unwrap();
    for content in [
        &saved[..],
        br#"["class_0", "class_1", "class_2"]"#,
        b"\xEF\xBB\xBFclass_0 \r\n\r\nclass_1\r\nclass_2",
    ] {
        succeed(&mut index(content));
        assert!(Manifest::load(&manifest).unwrap().labels().eq([Some(0), Some(2)]));
    }
    assert!(fail(&mut index(b"class_0\nclass_2\nclass_0")).contains("both class 0 and class 2"));
    assert!(fail(&mut index(b"class_0")).contains("\"class_2\""));
    assert!(fail(&mut index(br#"{"0": "class_0"}"#)).contains("line 1"));
}
