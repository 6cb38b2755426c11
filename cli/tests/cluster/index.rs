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
        b"# made by hand\nclass_0\n// rare\nclass_1\nclass_2",
        b"// made by hand\n{\"class_0\": 0.0, \"class_2\": \"2\"}",
        b"Class name\n----------\nclass_0\nclass_1\nclass_2",
        b"sep=;\nlabel;\n\"class_0\";\n;\nclass_1;\nclass_2;",
    ] {
        succeed(&mut index(content));
        assert!(Manifest::load(&manifest).unwrap().labels().eq([Some(0), Some(2)]));
    }
    assert!(fail(&mut index(b"class_0\nclass_2\nclass_0")).contains("both class 0 and class 2"));
    assert!(
        fail(&mut index(br#"{"class_0": 0, "class_2": 1, "class_0": 2}"#))
            .contains("both class 0 and class 2")
    );
    assert!(fail(&mut index(b"Tiere\nclass_0\nclass_1\nclass_2")).contains("starts with \"Tiere\""));
    succeed(&mut index(br#"["Tiere", "class_0", "class_2"]"#));
    succeed(&mut index(b"class_1\nclass_0\nclass_2"));
    assert!(fail(&mut index(b"class_0")).contains("\"class_2\""));
    assert!(fail(&mut index(br#"{"0": "class_0"}"#)).contains("line 1"));
}

#[test]
fn check_and_run_name_incomplete_samples_and_the_files_that_are_left_out() {
    let data = dataset(3);
    let (list, [first, second, third]) =
        (data.path().join("list.csv"), [0, 1, 2].map(|id| file(data.path(), id, 3)));
    let [first, second, third] = [&first, &second, &third].map(|path| path.display().to_string());
    fs::write(&list, format!("path,label,text\n{first},0,a\ngone.jpg,1,b\n{second},,c\n{third},2,\n"))
        .unwrap();
    let output = feedmill().args(["index", "--check"]).arg(&list).output().unwrap();
    let gone = data.path().join("gone.jpg");
    assert_eq!(
        stdout(&output),
        format!(
            "{}\tthere was no such file when the dataset was listed\n{second}\tthe sample has no label\n",
            gone.display()
        )
    );
    assert!(
        output.status.code() == Some(1) && stderr(&output).contains("1 of 4 samples lack the field \"text\"")
    );

    let run = |data: &std::path::Path, on_error| {
        let mut run = feedmill();
        run.args(["run", "examples/imagenet-val.json", "--on-error", on_error, "--data"]).arg(data);
        run
    };
    assert!(fail(&mut run(&list, "fail")).contains("line 3"));
    let output = succeed(&mut run(&list, "skip"));
    assert!(
        stdout(&output).starts_with("2 samples") && stderr(&output).contains(&format!("skipped {second}"))
    );

    fs::write(data.path().join("class_0/new.avif"), "").unwrap();
    for command in [&mut run(data.path(), "fail"), feedmill().arg("index").arg(data.path())] {
        assert!(stderr(&succeed(command)).contains("(1 .avif)"));
    }
}
