//! Files that are written again at the same size: in a job, between jobs, and under a saved manifest.

use std::{fs, os::unix::fs::PermissionsExt, path::Path, thread, time::Duration};

use feedmill_dataset::{Access, Dataset, ErrorKind, Listing, Manifest, Reader};
use tempfile::TempDir;

use crate::{
    support::{server::Server, *},
    tar::write_tar,
};

/// File systems read a clock that moves in steps.
fn let_time_pass() {
    thread::sleep(Duration::from_millis(25));
}

async fn first(reader: &Reader, manifest: &Manifest) -> Result<String, ErrorKind> {
    row(reader, manifest, 0).await
}

async fn row(reader: &Reader, manifest: &Manifest, row: u64) -> Result<String, ErrorKind> {
    let images = read(reader, vec![manifest.sample(row)]).await.map_err(|error| error.kind())?;
    Ok(String::from_utf8_lossy(&images[0]).into())
}

/// A folder on a web server, and a worker with a disk cache.
struct Cached {
    server: Server,
    access: Access,
    reader: Reader,
    _cache: TempDir,
}

impl Cached {
    async fn start(folder: &Path) -> Self {
        let (server, cache) = (Server::start(folder).await, tempfile::tempdir().unwrap());
        let access = remote_access(&[&server.url], &[], Duration::from_secs(600));
        let reader = Reader::new(access.clone()).with_disk_cache(cache.path(), 1 << 20).unwrap();
        Self { server, access, reader, _cache: cache }
    }

    async fn index(&self, name: &str) -> Manifest {
        index_with(&dataset(format!("{}/{name}", self.server.url)), &self.access).await.unwrap()
    }
}

fn listed_images() -> TempDir {
    let dir = tree(["a/0.jpg", "a/1.jpg"]);
    fs::write(dir.path().join("list.txt"), "a/0.jpg 0\na/1.jpg 1").unwrap();
    dir
}

fn rewrite_images(folder: &Path) {
    for row in 0..2 {
        fs::write(folder.join(format!("a/{row}.jpg")), format!("newer {row}")).unwrap();
    }
}

#[tokio::test]
async fn a_local_file_rewritten_in_a_job_is_an_error_and_the_next_job_reads_it() {
    let dir = listed_images();
    let at = |name: &str| dir.path().join(name);
    index(at("list.txt")).await.unwrap().save(&at("saved")).unwrap();
    let listing = Listing {
        rules: "dali".into(),
        files: vec!["a/0.jpg".into()],
        labels: vec![0],
        ..Listing::default()
    };
    let mut sources = ["", "list.txt", "a/*.jpg", "saved"].map(|name| dataset(at(name))).to_vec();
    sources.push(Dataset { listing: Some(listing), ..dataset(at("")) });
    for source in sources {
        fs::write(at("a/0.jpg"), "older 0").unwrap();
        let manifest = index_with(&source, &Access::unrestricted()).await.unwrap();
        let_time_pass();
        assert_eq!(first(&local_reader(), &manifest).await.unwrap(), "older 0");
        rewrite_images(dir.path());
        assert_eq!(first(&local_reader(), &manifest).await, Err(ErrorKind::Changed), "{source:?}");

        let mut next = index_with(&source, &Access::unrestricted()).await.unwrap();
        next.share_rows_with(&manifest);
        assert_eq!(first(&local_reader(), &next).await.unwrap(), "newer 0");
        assert_eq!(next.digest(), manifest.digest());
        assert_eq!(next.fingerprint() == manifest.fingerprint(), source.location.ends_with("saved"));
    }
}

#[tokio::test]
async fn a_change_of_mode_is_no_rewrite() {
    let dir = listed_images();
    let manifest = index(dir.path()).await.unwrap();
    let_time_pass();
    fs::set_permissions(dir.path().join("a/0.jpg"), fs::Permissions::from_mode(0o400)).unwrap();
    assert_eq!(first(&local_reader(), &manifest).await.unwrap(), "a/0.jpg");
    assert_eq!(manifest.fingerprint(), index(dir.path()).await.unwrap().fingerprint());
}

#[tokio::test]
async fn an_epoch_behind_the_disk_cache_never_mixes_old_and_new_objects() {
    let dir = listed_images();
    let site = Cached::start(dir.path()).await;
    let manifest = site.index("list.txt").await;
    assert_eq!(first(&site.reader, &manifest).await.unwrap(), "a/0.jpg");
    rewrite_images(dir.path());
    assert_eq!(row(&site.reader, &manifest, 1).await, Err(ErrorKind::Changed));
    assert_eq!(first(&Reader::new(site.access.clone()), &manifest).await, Err(ErrorKind::Changed));
}

#[tokio::test]
async fn each_job_on_a_saved_manifest_checks_the_disk_cache_against_the_store() {
    let dir = listed_images();
    index(dir.path().join("list.txt")).await.unwrap().save(&dir.path().join("saved")).unwrap();
    let site = Cached::start(dir.path()).await;
    // The version and the object, then only the version.
    for requests in [2, 1] {
        let manifest = site.index("saved").await;
        site.server.take_requests();
        for _epoch in 0..2 {
            assert_eq!(first(&site.reader, &manifest).await.unwrap(), "a/0.jpg");
        }
        assert_eq!(site.server.take_requests(), requests);
    }
    rewrite_images(dir.path());
    let manifest = site.index("saved").await;
    assert_eq!(read(&site.reader, samples(&manifest)).await.unwrap(), [b"newer 0", b"newer 1"]);
}

#[tokio::test]
async fn nothing_is_cached_from_a_server_without_etags() {
    let dir = listed_images();
    index(dir.path().join("list.txt")).await.unwrap().save(&dir.path().join("saved")).unwrap();
    let site = Cached::start(dir.path()).await;
    site.server.state.lock().no_etags = true;
    for name in ["list.txt", "saved"] {
        fs::write(dir.path().join("a/0.jpg"), "older 0").unwrap();
        assert_eq!(first(&site.reader, &site.index(name).await).await.unwrap(), "older 0");
        rewrite_images(dir.path());
        assert_eq!(first(&site.reader, &site.index(name).await).await.unwrap(), "newer 0");
    }
}

#[tokio::test]
async fn a_saved_manifest_reads_a_copy_of_its_shard_but_not_one_with_other_labels() {
    let (dir, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let pack =
        |folder: &Path, label, image| write_tar(&folder.join("0.tar"), [("0.cls", label), ("0.jpg", image)]);
    pack(dir.path(), "3", "cat");
    index(dir.path().join("0.tar")).await.unwrap().save(&dir.path().join("saved")).unwrap();
    fs::copy(dir.path().join("saved"), copy.path().join("saved")).unwrap();
    let site = Cached::start(copy.path()).await;
    for (label, image, expected) in [
        ("3", "cat", Ok("cat".into())),
        ("7", "dog", Err(ErrorKind::Changed)),
        ("31", "dog", Err(ErrorKind::Changed)),
    ] {
        let_time_pass();
        pack(copy.path(), label, image);
        assert_eq!(first(&local_reader(), &index(copy.path().join("saved")).await.unwrap()).await, expected);
        assert_eq!(first(&site.reader, &site.index("saved").await).await, expected);
    }
}

#[tokio::test]
async fn a_saved_manifest_never_gives_a_parquet_image_with_the_label_of_another() {
    let dir = written_by_python("rewritten_parquets");
    let at = |name: &str| dir.path().join(name);
    fs::copy(at("first"), at("rows.parquet")).unwrap();
    index(at("rows.parquet")).await.unwrap().save(&at("saved")).unwrap();
    let site = Cached::start(dir.path()).await;
    site.server.state.lock().no_etags = true;
    let (local, remote) = (at("saved").display().to_string(), format!("{}/saved", site.server.url));
    for (location, access) in [(local, Access::unrestricted()), (remote, site.access.clone())] {
        for (content, memory) in ["first", "reshuffled", "images", "labels"]
            .into_iter()
            .flat_map(|name| [(name, 0), (name, 1 << 20)])
        {
            fs::copy(at(content), at("rows.parquet")).unwrap();
            let reader = Reader::new(access.clone()).with_parquet_cache(memory);
            let manifest = index_with(&dataset(&location), &access).await.map_err(|error| error.kind());
            let found = async { first(&reader, &manifest?).await }.await;
            let expected = if content == "first" { Ok("ant".into()) } else { Err(ErrorKind::Changed) };
            assert_eq!(found, expected, "{content} under {location}");
        }
    }
}

#[tokio::test]
async fn row_groups_in_memory_do_not_outlive_their_file() {
    let dir = written_by_python("rewritten_parquets");
    let site = Cached::start(dir.path()).await;
    site.server.state.lock().no_etags = true;
    for (content, expected) in [("first", "ant"), ("reshuffled", "cat")] {
        fs::copy(dir.path().join(content), dir.path().join("rows.parquet")).unwrap();
        assert_eq!(first(&site.reader, &site.index("rows.parquet").await).await.unwrap(), expected);
    }
}
