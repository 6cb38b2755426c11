use std::{fs, time::Duration};

use feedmill_dataset::{Access, Dataset, Manifest, Reader, bytes_fetched_ahead};

use crate::support::{server::Server, *};

#[tokio::test]
async fn columns_give_images_labels_and_fields_or_a_clear_refusal() {
    let dir = written_by_python("odd_parquets");
    let at = |name: &str| dir.path().join(name);
    let manifest = index(at("fields.parquet")).await.unwrap();
    // A null image has no bytes, which a decoder then calls a bad sample.
    assert_eq!(
        contents(&manifest).await,
        [("one".into(), Some(1)), ("".into(), None), ("three".into(), Some(0))]
    );
    for (name, expected) in [
        ("captions", [Some(r#"["a","bé"]"#), Some("[]"), Some("[null]")]),
        ("box", [Some("[1.5,2]"), Some("[]"), Some("[3]")]),
        ("note", [Some("x"), None, Some("")]),
    ] {
        assert_eq!(
            field(&local_reader(), &manifest, name).await,
            expected.map(|text| text.map(String::from))
        );
    }

    assert_eq!(
        index(at("named.parquet")).await.unwrap().labels().collect::<Vec<_>>(),
        [Some(1), Some(0), Some(-1)]
    );
    let mapped =
        Dataset { class_map: [("cat".into(), 5), ("dog".into(), 3)].into(), ..dataset(at("named.parquet")) };
    let manifest = index_with(&mapped, &Access::unrestricted()).await.unwrap();
    assert_eq!(manifest.labels().collect::<Vec<_>>(), [Some(3), Some(5), None]);

    assert_fails(index(at("two.parquet")).await, &["image_field", "left", "right"]);
    let right = Dataset { image_field: "right".into(), ..dataset(at("two.parquet")) };
    assert_eq!(contents(&index_with(&right, &Access::unrestricted()).await.unwrap()).await[0].0, "r");
    assert_fails(index(at("paths.parquet")).await, &["holds no image bytes"]);
    assert_fails(
        index_with(&Dataset { label_field: "img".into(), ..mapped }, &Access::unrestricted()).await,
        &["label_field"],
    );
}

#[tokio::test]
async fn values_read_alone_are_those_written_in_every_codec_and_encoding() {
    let dir = written_by_python("parquet_layouts");
    let values: Vec<_> = (0..40).map(|row| fs::read(dir.path().join(row.to_string())).ok()).collect();
    let server = Server::start(dir.path()).await;
    let remote = remote_access(&[&server.url], &[], Duration::from_secs(600));
    for codec in ["none", "snappy", "zstd", "gzip", "lz4"] {
        for layout in ["dictionary", "plain", "pages", "lengths", "prefixes"] {
            for (folder, access, scratch) in [
                (dir.path().to_str().unwrap(), Access::unrestricted(), 0),
                (dir.path().to_str().unwrap(), Access::unrestricted(), u64::MAX),
                (&server.url, remote.clone(), 0),
            ] {
                let location = format!("{folder}/{codec}-{layout}.parquet");
                let manifest = index_with(&dataset(&location), &access).await.unwrap();
                let reader =
                    Reader::new(access).with_parquet_cache(100_000).with_scratch(dir.path(), scratch);
                let batch = reader.open_with_fields(samples(&manifest), vec!["mask".into()]).await.unwrap();
                let is_alone = layout != "prefixes" && scratch == 0;
                for (row, (image, mask)) in values.iter().zip(values.iter().rev()).enumerate() {
                    let mut found = Vec::new();
                    batch.read(row, &mut found).unwrap();
                    assert!(found == image.clone().unwrap_or_default(), "image {row} of {location}");
                    let has_mask = batch.read_field(row, 0, &mut found).unwrap();
                    assert!(has_mask.then_some(found) == *mask, "mask {row} of {location}");
                    assert!(!is_alone || batch.fetched_bytes(row).is_none(), "{location} was decoded whole");
                }
            }
        }
    }
}

/// Reads the 800 rows of `sorted_parquets` in batches of 16, taking every `step`th.
async fn read_epoch(reader: &Reader, manifest: &Manifest, step: u64) -> feedmill_dataset::Result<()> {
    for rows in Vec::from_iter((0..800).map(|place| place * step % 800)).chunks(16) {
        let images = read(reader, rows.iter().map(|&row| manifest.sample(row)).collect()).await?;
        assert!(images.iter().zip(rows).all(|(image, row)| image[..2] == row.to_le_bytes()[..2]));
    }
    Ok(())
}

#[tokio::test]
async fn a_shuffle_beyond_memory_reads_no_large_page_again() {
    let (dir, scratch) = (written_by_python("sorted_parquets"), tempfile::tempdir().unwrap());
    let server = Server::start(dir.path()).await;
    let access = remote_access(&[&server.url], &[], Duration::from_secs(600));
    let index = async |name| index_with(&dataset(format!("{}/{name}", server.url)), &access).await.unwrap();
    let reader =
        |disk| Reader::new(access.clone()).with_parquet_cache(600_000).with_scratch(scratch.path(), disk);

    let snappy = index("snappy.parquet").await;
    assert!(samples(&snappy).iter().all(|sample| bytes_fetched_ahead(sample) < 132 << 10));
    read_epoch(&reader(0), &snappy, 51).await.unwrap();

    let (zstd, roomy) = (index("zstd.parquet").await, reader(5 << 20));
    server.take_requests();
    for _epoch in 0..2 {
        read_epoch(&roomy, &zstd, 51).await.unwrap();
    }
    assert_eq!(server.take_requests(), 2 + 8, "the footer takes two, and each row group one");
    assert_eq!(fs::read_dir(&scratch).unwrap().count(), 0, "a file with a name would outlive a crash");

    let cramped = reader(2 << 20);
    assert_fails(read_epoch(&cramped, &zstd, 51).await, &["TMPDIR", "snappy"]);
    read_epoch(&cramped, &zstd, 1).await.unwrap();
}

#[tokio::test]
async fn a_new_listing_reads_only_the_labels_of_an_unchanged_file() {
    let dir = written_by_python("sorted_parquets");
    let server = Server::start(dir.path()).await;
    let access = remote_access(&[&server.url], &[], Duration::from_secs(600));
    let list = async || {
        let manifest = index_with(&dataset(format!("{}/snappy.parquet", server.url)), &access).await.unwrap();
        (manifest.fingerprint(), server.take_requests())
    };
    let (fingerprint, requests) = list().await;
    assert_eq!(list().await, (fingerprint, requests - 8));
}

#[tokio::test]
async fn a_full_scratch_folder_gives_up_its_oldest_row_groups() {
    let dir = written_by_python("sorted_parquets");
    fs::copy(dir.path().join("zstd.parquet"), dir.path().join("other.parquet")).unwrap();
    let server = Server::start(dir.path()).await;
    let access = remote_access(&[&server.url], &[], Duration::from_secs(600));
    let reader = Reader::new(access.clone()).with_parquet_cache(200_000).with_scratch(dir.path(), 4 << 20);
    for name in ["zstd", "other", "zstd"] {
        let manifest = index_with(&dataset(format!("{}/{name}.parquet", server.url)), &access).await.unwrap();
        server.take_requests();
        read_epoch(&reader, &manifest, 51).await.unwrap();
        assert!((8..=10).contains(&server.take_requests()));
    }
}

#[tokio::test]
async fn a_damaged_file_gives_an_error_that_names_it_and_never_a_crash() {
    let dir = written_by_python("odd_parquets");
    let path = dir.path().join("named.parquet");
    let whole = fs::read(&path).unwrap();
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert_fails(index(&path).await, &["named.parquet", "cut short"]);
    let mut refused = 0;
    for at in 0..whole.len() {
        let mut damaged = whole.clone();
        damaged[at] ^= 1 << (at % 8);
        fs::write(&path, damaged).unwrap();
        if let Err(error) = async { read(&local_reader(), samples(&index(&path).await?)).await }.await {
            assert!(error.to_string().contains("named.parquet"), "{error}");
            refused += 1;
        }
    }
    assert!(refused > 50, "{refused}");
}
