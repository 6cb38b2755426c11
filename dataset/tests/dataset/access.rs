use std::{fs, os::unix::fs::symlink, path::Path, process::Command};

use feedmill_dataset::{Access, Error, ErrorKind, Reader, Result, Sample, limits};
use feedmill_proto::v1::{Part, TarMember, part::Place};

use crate::support::*;

async fn read_path(access: &Access, path: &Path, file_size: u64) -> Result<Vec<u8>> {
    let location = path.as_os_str().as_encoded_bytes().to_vec().into();
    let sample = Sample { location, file_size, size: file_size, ..Sample::default() };
    Ok(read(&Reader::new(access.clone()), vec![sample]).await?.remove(0))
}

#[tokio::test]
async fn paths_outside_the_roots_are_refused_alike_whether_or_not_they_exist() {
    let dir = tree(["root/a.jpg", "root2/a.jpg", "out/a.jpg"]);
    let at = |path: &str| dir.path().join(path);
    symlink(at("out"), at("root/absolute")).unwrap();
    symlink("../out", at("root/relative")).unwrap();
    symlink("../gone", at("root/dangling")).unwrap();
    let access = Access::under([at("root")]).unwrap();
    for folder in [
        "out",
        "gone",
        "root2",
        "root/../out",
        "root/absolute",
        "root/relative",
        "root/dangling",
        "out/../root",
        "gone/../root",
    ] {
        for name in ["a.jpg", "missing.jpg"] {
            let result = read_path(&access, &at(folder).join(name), 9).await;
            assert!(matches!(result, Err(Error::OutsideRoots { .. })), "{folder}/{name}: {result:?}");
        }
    }
    assert_eq!(read_path(&access, &at("root/missing.jpg"), 9).await.unwrap_err().kind(), ErrorKind::NotFound);
    assert_fails(read_path(&access, Path::new("root/a.jpg"), 9).await, &["not an absolute path"]);
    assert_fails(index_with(&dataset(at("root")), &access).await, &["outside the data roots"]);
}

#[tokio::test]
async fn symlinks_that_stay_within_some_root_are_followed() {
    let dir = tree(["one/a.jpg", "two/b.jpg"]);
    let at = |path: &str| dir.path().join(path);
    symlink(at("one/a.jpg"), at("one/absolute.jpg")).unwrap();
    symlink("../two", at("one/other")).unwrap();
    symlink("one", at("alias")).unwrap();
    let access = Access::under([at("alias"), at("two")]).unwrap();
    for (path, content) in [
        ("one/absolute.jpg", "one/a.jpg"),
        ("alias/other/b.jpg", "two/b.jpg"),
        ("two/../one/a.jpg", "one/a.jpg"),
    ] {
        assert_eq!(read_path(&access, &at(path), 9).await.unwrap(), content.as_bytes());
    }
}

#[tokio::test]
async fn a_fifo_is_refused_without_waiting() {
    let dir = tree(["a.jpg"]);
    let fifo = dir.path().join("pipe.jpg");
    assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    for access in [Access::unrestricted(), Access::under([dir.path()]).unwrap()] {
        assert_fails(read_path(&access, &fifo, 0).await, &["pipe.jpg", "not a regular file"]);
        assert_eq!(index_with(&dataset(dir.path()), &access).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn a_file_of_another_size_is_reported_as_changed() {
    let dir = tree(["a.jpg"]);
    for indexed in [4, 6] {
        let error = read_path(&Access::unrestricted(), &dir.path().join("a.jpg"), indexed).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Changed);
    }
}

#[tokio::test]
async fn a_huge_file_is_refused_before_it_is_read() {
    let dir = tempfile::tempdir().unwrap();
    let (path, size) = (dir.path().join("huge.jpg"), limits::SAMPLE_BYTES + 1);
    fs::File::create(&path).unwrap().set_len(size).unwrap();
    assert_fails(read_path(&Access::unrestricted(), &path, size).await, &["huge.jpg", "past the limit"]);
}

#[tokio::test]
async fn a_path_that_can_never_open_is_not_worth_another_try() {
    let dir = tempfile::tempdir().unwrap();
    symlink("loop", dir.path().join("loop")).unwrap();
    for access in [Access::unrestricted(), Access::under([dir.path()]).unwrap()] {
        for location in
            ["".into(), dir.path().join("loop"), dir.path().join("a\0b"), dir.path().join("x".repeat(300))]
        {
            let error = index_with(&dataset(location), &access).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Invalid, "{error}");
        }
    }
}

#[tokio::test]
async fn a_sample_that_misstates_its_place_fails_alone() {
    let dir = tree(["a.jpg"]);
    let good = index(dir.path()).await.unwrap().sample(0);
    let with = |place| Sample { part: Some(Part { place: Some(place) }), ..good.clone() };
    let member = |offset, size| with(Place::Member(TarMember { offset, size, ..TarMember::default() }));
    let pushed = Sample { location: Default::default(), ..with(Place::Inline("sent".into())) };
    let samples =
        vec![member(0, 1), member(512, 1), member(u64::MAX, 2), pushed, good.clone(), member(512, 6)];
    let batch = Reader::new(Access::under([dir.path()]).unwrap()).open(samples).await.unwrap();
    let mut buffer = Vec::new();
    for index in 0..3 {
        assert_fails(batch.read(index, &mut buffer), &["a.jpg", "outside its file"]);
    }
    assert_fails(batch.read(5, &mut buffer), &["a.jpg", "past the limit of 5"]);
    for (index, content) in [(3, "sent"), (4, "a.jpg")] {
        batch.read(index, &mut buffer).unwrap();
        assert_eq!(buffer, content.as_bytes());
    }
}
