use std::{fs, iter, sync::Arc, time::Duration};

use feedmill_dataset::{Access, Error, ErrorKind, Manifest, Reader, StoreOptions};
use tempfile::TempDir;
use tokio::sync::Barrier;

use crate::{
    support::{
        server::{Fault, Server},
        *,
    },
    tar::write_tar,
};

/// Eight listed images under `/data`, and one file beside it.
struct Site {
    dir: TempDir,
    server: Server,
    manifest: Manifest,
}

impl Site {
    async fn start() -> Self {
        let names: Vec<_> = (0..8).map(|row| format!("{row}.jpg")).collect();
        let dir = tree(names.iter().map(|name| format!("data/{name}")).chain(["data2/0.jpg".into()]));
        fs::write(dir.path().join("data/my list.txt"), names.join("\n")).unwrap();
        let server = Server::start(dir.path()).await;
        let manifest = index_list(&server).await;
        server.take_requests();
        Self { dir, server, manifest }
    }

    async fn read_first(&self, reader: &Reader) -> feedmill_dataset::Result<String> {
        Ok(String::from_utf8(read(reader, vec![self.manifest.sample(0)]).await?.remove(0)).unwrap())
    }

    fn reader(&self) -> Reader {
        Reader::new(access(&self.server, 60_000))
    }
}

fn access(server: &Server, retry_milliseconds: u64) -> Access {
    remote_access(&[&format!("{}/data", server.url)], &[], Duration::from_millis(retry_milliseconds))
}

async fn index_list(server: &Server) -> Manifest {
    index_with(&dataset(format!("{}/data/my%20list.txt", server.url)), &access(server, 60_000)).await.unwrap()
}

#[tokio::test]
async fn a_store_that_fails_stalls_or_reads_short_is_tried_again() {
    let site = Site::start().await;
    let reader = Reader::new(access(&site.server, 5000));
    for no_etags in [false, true] {
        site.server.state.lock().no_etags = no_etags;
        for fault in [Fault::Status(503), Fault::Status(429), Fault::Stall, Fault::StallMidway, Fault::Short]
        {
            site.server.inject([fault]);
            assert_eq!(site.read_first(&reader).await.unwrap(), "data/0.jpg");
            assert!(site.server.take_requests() >= 2);
        }
    }
}

#[tokio::test]
async fn a_store_that_keeps_failing_gives_a_storage_error_that_names_the_file() {
    let site = Site::start().await;
    site.server.state.lock().no_etags = true;
    for fault in [Fault::Status(503), Fault::Stall, Fault::Short] {
        site.server.inject(iter::repeat_n(fault, 10_000));
        let error = site.read_first(&Reader::new(access(&site.server, 300))).await.unwrap_err();
        assert!(error.kind() == ErrorKind::Storage && error.to_string().contains("data/0.jpg"), "{error}");
    }
}

#[tokio::test]
async fn an_object_that_changed_or_vanished_is_reported_as_such() {
    let site = Site::start().await;
    fs::write(site.dir.path().join("data/0.jpg"), "other").unwrap();
    assert_eq!(site.read_first(&site.reader()).await.unwrap_err().kind(), ErrorKind::Changed);
    fs::remove_file(site.dir.path().join("data/0.jpg")).unwrap();
    assert_eq!(site.read_first(&site.reader()).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn a_batch_is_fetched_all_at_once() {
    let site = Site::start().await;
    site.server.inject(iter::repeat_n(Fault::Together(Arc::new(Barrier::new(8))), 8));
    read(&site.reader(), samples(&site.manifest)).await.unwrap();
    assert_eq!(site.server.take_requests(), 8, "a request had to be repeated");
}

#[tokio::test]
async fn a_stalled_store_leaves_requests_for_another() {
    let (stalled, healthy) = (Site::start().await, Site::start().await);
    stalled.server.inject(iter::repeat_n(Fault::Stall, 8));
    let hour = Duration::from_secs(3600);
    let options = StoreOptions { settings: [].into(), stall_timeout: hour, retry_timeout: hour, requests: 4 };
    let access = Access::under([&stalled.server.url, &healthy.server.url]).unwrap();
    let reader = Reader::new(access.with_store_options(options));
    let beside = async {
        while stalled.server.state.lock().requests < 3 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        read(&reader, samples(&healthy.manifest)).await
    };
    tokio::select! {
        _ = read(&reader, samples(&stalled.manifest)) => panic!("it should stall"),
        images = tokio::time::timeout(Duration::from_secs(60), beside) => assert_eq!(images.unwrap().unwrap().len(), 8),
    }
}

#[tokio::test]
async fn neighbours_in_a_shard_share_a_request() {
    let Site { dir, server, .. } = Site::start().await;
    write_tar(&dir.path().join("data/0.tar"), (0..100).map(|row| (format!("{row}.jpg"), row.to_string())));
    let access = access(&server, 60_000);
    let manifest = index_with(&dataset(format!("{}/data/0.tar", server.url)), &access).await.unwrap();
    server.take_requests();
    let reader = Reader::new(access);
    let rows = [99, 1, 0, 1, 98, 3];
    let images = read(&reader, rows.map(|row| manifest.sample(row)).into()).await.unwrap();
    assert_eq!(images, rows.map(|row| row.to_string().into_bytes()));
    assert_eq!(server.take_requests(), 2);

    server.state.lock().ignore_ranges = true;
    assert_fails(read(&reader, vec![manifest.sample(0)]).await, &["0.tar", "range requests"]);
    assert_eq!(index_list(&server).await.len(), 8, "a list of whole files needs no ranges");
}

#[tokio::test]
async fn urls_outside_the_roots_are_refused_without_a_request() {
    let site = Site::start().await;
    let other = Server::start(site.dir.path()).await;
    let url = &site.server.url;
    for location in [
        format!("{url}/data2/0.jpg"),
        format!("{url}/data/../data2/0.jpg"),
        format!("{url}/data/%2e%2e/data2/0.jpg"),
        format!("{}/data/0.jpg", url.replace("http", "https")),
        format!("{}/data/0.jpg", other.url),
        format!("{url}@{}/data/0.jpg", &other.url[7..]),
        site.dir.path().join("data/0.jpg").to_str().unwrap().into(),
    ] {
        let error = index_with(&dataset(&location), &access(&site.server, 60_000)).await.unwrap_err();
        assert!(matches!(error, Error::OutsideRoots { .. } | Error::BadUrl { .. }), "{location}: {error}");
    }
    assert_eq!((site.server.take_requests(), other.take_requests()), (0, 0));
}

#[tokio::test]
async fn a_redirect_is_followed_only_within_the_roots() {
    let site = Site::start().await;
    let other = Server::start(site.dir.path()).await;
    fs::rename(site.dir.path().join("data/0.jpg"), site.dir.path().join("data/moved.jpg")).unwrap();
    site.server.inject([Fault::Redirect("/data/moved.jpg".into())]);
    assert_eq!(site.read_first(&site.reader()).await.unwrap(), "data/0.jpg");
    site.server.take_requests();
    for target in ["/data2/0.jpg".into(), "../data2/0.jpg".into(), format!("{}/data/1.jpg", other.url)] {
        site.server.inject([Fault::Redirect(target)]);
        assert_fails(site.read_first(&site.reader()).await, &["redirects outside the data roots"]);
        assert_eq!((site.server.take_requests(), other.take_requests()), (1, 0));
    }
}

#[tokio::test]
async fn the_disk_cache_survives_a_restart_and_never_gives_wrong_bytes() {
    let mut site = Site::start().await;
    let cache = tempfile::tempdir().unwrap();
    let cached = |reader: Reader| reader.with_disk_cache(cache.path(), 1 << 20);
    for requests in [1, 0] {
        assert_eq!(site.read_first(&cached(site.reader()).unwrap()).await.unwrap(), "data/0.jpg");
        assert_eq!(site.server.take_requests(), requests);
    }
    let without_roots = Reader::new(Access::under([""; 0]).unwrap());
    assert_fails(site.read_first(&cached(without_roots).unwrap()).await, &["outside the data roots"]);

    let reader = cached(site.reader()).unwrap();
    assert_fails(cached(site.reader()), &["in use by another process"]);
    for entry in fs::read_dir(cache.path().join("feedmill-cache")).unwrap() {
        fs::write(entry.unwrap().path(), [0; 42]).unwrap();
    }
    assert_eq!(site.read_first(&reader).await.unwrap(), "data/0.jpg");

    fs::write(site.dir.path().join("data/0.jpg"), "equal size").unwrap();
    site.manifest = index_list(&site.server).await;
    assert_eq!(site.read_first(&reader).await.unwrap(), "equal size");
}

#[tokio::test]
async fn the_disk_cache_stays_within_its_budget() {
    let site = Site::start().await;
    let cache = tempfile::tempdir().unwrap();
    for blocks in [5, 2] {
        let reader = site.reader().with_disk_cache(cache.path(), blocks * 4096).unwrap();
        read(&reader, samples(&site.manifest)).await.unwrap();
        let entries = fs::read_dir(cache.path().join("feedmill-cache")).unwrap();
        assert_eq!(
            entries.filter(|entry| entry.as_ref().unwrap().file_name() != "lock").count() as u64,
            blocks
        );
    }
}
