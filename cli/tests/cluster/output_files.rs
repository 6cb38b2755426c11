//! Every file that a command writes appears whole or not at all, and keeps the mode of the one that it replaces.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use crate::support::*;

const VAL: &str = "examples/imagenet-val.json";

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o7777
}

#[test]
fn each_command_replaces_its_file_in_one_step_and_keeps_its_mode_and_a_link_to_it() {
    let data = dataset(3);
    let data = data.path().to_str().unwrap();
    for (name, args) in [
        ("out.npz", &["run", VAL, "--data", data, "-o"][..]),
        ("out.png", &["preview", VAL, "--data", data, "-o"]),
        ("out.png", &["demo", "--samples=1", "--data", data, "-o"]),
        ("out.csv", &["profile", VAL, "--seconds=0.01", "--data", data, "-o"]),
        ("out.json", &["convert", VAL, "-o"]),
        ("out.json", &["index", data, "--save-class-map"]),
        ("out.manifest", &["index", data, "-o"]),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let [link, file, earlier] = [name, "file", "earlier"].map(|name| folder.path().join(name));
        fs::write(&file, "").unwrap();
        fs::set_permissions(&file, Permissions::from_mode(0o660)).unwrap();
        symlink("file", &link).unwrap();
        // Writing in place would show under this name too.
        fs::hard_link(&file, &earlier).unwrap();

        succeed(feedmill().args(args).arg(&link));
        assert!(fs::read(&earlier).unwrap().is_empty() && !fs::read(&file).unwrap().is_empty(), "{args:?}");
        assert_eq!((mode(&file), link.is_symlink()), (0o660, true), "{args:?}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3, "{args:?}");
    }
}

#[test]
fn a_write_that_fails_leaves_the_earlier_file_or_none_and_a_new_file_follows_the_umask() {
    let (data, folder) = (dataset(3), tempfile::tempdir().unwrap());
    let (data, path) = (data.path().to_str().unwrap(), folder.path().join("out"));
    for args in [["convert", VAL, "-o"], ["index", data, "--save-class-map"], ["index", data, "-o"]] {
        let after = |setup: &str| {
            let mut shell = Command::new("sh");
            shell.args(["-c", &format!("{setup}; exec \"$@\""), "sh", env!("CARGO_BIN_EXE_feedmill")]);
            shell.args(args).arg(&path).current_dir(repository());
            shell
        };
        let without_room = || assert!(fail(&mut after("trap '' XFSZ; ulimit -f 0")).contains("cannot write"));
        without_room();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0, "{args:?}");

        succeed(&mut after("umask 027"));
        let earlier = fs::read(&path).unwrap();
        without_room();
        assert_eq!((fs::read(&path).unwrap(), mode(&path)), (earlier, 0o640), "{args:?}");
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1, "{args:?}");
        fs::remove_file(&path).unwrap();
    }
}

#[test]
fn a_manifest_that_is_saved_through_a_link_opens_under_both_names() {
    let (data, elsewhere) = (dataset(3), tempfile::tempdir().unwrap());
    let [link, file] = [&data, &elsewhere].map(|folder| folder.path().join("saved.manifest"));
    symlink(&file, &link).unwrap();
    succeed(feedmill().arg("index").arg(data.path()).arg("-o").arg(&link));
    for name in [link, file] {
        succeed(feedmill().args(["index", "--check"]).arg(name));
    }
}

#[test]
fn a_pipe_is_written_to_and_not_replaced() {
    let convert = |flags: &[&str]| stdout(&succeed(feedmill().args(["convert", VAL]).args(flags)));
    assert_eq!(convert(&["-o", "/dev/fd/1"]), convert(&[]));
}
