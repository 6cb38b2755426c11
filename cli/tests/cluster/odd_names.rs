//! File names in reports cannot break a line or drive a terminal.

use std::fs;

use serde_json::Value;

use crate::support::*;

const NAME: &str = "a\nforged\r\t\x1b[2J\u{9b}\u{202e}";
const SHOWN: &str = r"a\nforged\r\t\u001b[2J\u009b\u202e";

/// How many lines of `text` have the name.
fn lines_with_name(text: &str) -> usize {
    assert!(!text.contains("\nforged") && !text.contains(['\r', '\x1b', '\u{9b}', '\u{202e}']), "{text:?}");
    text.lines().filter(|line| line.contains(SHOWN)).count()
}

#[test]
fn each_bad_file_has_one_line_in_a_check_an_error_and_a_log() {
    let data = dataset(6);
    for end in [".jpg", ".png"] {
        fs::write(data.path().join(format!("class_0/{NAME}{end}")), "<html>").unwrap();
    }
    let listed = stdout(&feedmill().args(["index", "--check"]).arg(data.path()).output().unwrap());
    assert_eq!((lines_with_name(&listed), listed.lines().count(), listed.matches('\t').count()), (2, 2, 2));

    let run = |flags: &[&str]| {
        let mut run = feedmill();
        run.args(["run", "examples/imagenet-val.json", "--data"]).arg(data.path()).args(flags);
        run
    };
    assert_eq!(lines_with_name(&fail(&mut run(&[]))), 2);
    assert_eq!(lines_with_name(&stderr(&succeed(&mut run(&["--on-error=skip"])))), 2);
}

#[test]
fn names_that_a_command_is_given_are_escaped_in_its_results_and_errors() {
    let data = dataset(3);
    let odd = data.path().join(NAME);
    let wrote = succeed(feedmill().arg("index").arg(data.path()).arg("-o").arg(&odd));
    assert_eq!(lines_with_name(&stdout(&wrote)), 1);
    assert_eq!(lines_with_name(&fail(feedmill().arg("inspect").arg(&odd))), 1);
    fs::remove_file(&odd).and_then(|()| fs::create_dir(&odd)).unwrap();
    assert_eq!(lines_with_name(&fail(feedmill().arg("index").arg(data.path()))), 1);

    let json = fail(feedmill().args(["index", "--log-format=json"]).arg(data.path()));
    assert_eq!(lines_with_name(&json), 1);
    assert!(serde_json::from_str::<Value>(&json).unwrap()["message"].as_str().unwrap().contains(NAME));
}

#[test]
fn the_list_of_what_an_import_lacks_keeps_its_lines() {
    let folder = tempfile::tempdir().unwrap();
    let odd = folder.path().join(NAME);
    fs::copy(repository().join("pipeline/tests/samples/reject-unnamed-operators.rocal"), &odd).unwrap();
    let error = fail(feedmill().arg("inspect").arg(odd));
    assert!(lines_with_name(&error) == 1 && error.contains("pipeline:\n  - "), "{error}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn a_datasets_name_is_escaped_in_the_status_the_servers_log_and_a_refusal() {
    let root = tempfile::tempdir().unwrap();
    let odd = root.path().join(NAME);
    fs::create_dir_all(odd.join("class")).unwrap();
    let cluster = Cluster::start(root.path(), 0).await;
    let refusal = feedmill_client::Loader::open(job(&odd, 1), cluster.options()).await.err().unwrap();
    assert_eq!(lines_with_name(&refusal.to_string()), 1);

    fs::write(odd.join("class/0.jpg"), noise(0, 8, 8)).unwrap();
    let _loader = cluster.open(job(&odd, 1)).await;
    for flags in [&[][..], &["--json"]] {
        let mut status = feedmill();
        status.args(["status", "--coordinator", &cluster.coordinator.address.to_string()]).args(flags);
        until("the job shows", async || lines_with_name(&stdout(&succeed(&mut status))) == 1).await;
    }
    let log = cluster.coordinator.log();
    assert!(log.contains("forged"));
    lines_with_name(&log);
}
