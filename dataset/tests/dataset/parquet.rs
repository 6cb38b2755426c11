use std::{fs, time::Duration};

use feedmill_dataset::{Access, Dataset, Reader};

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
async fn a_batch_across_two_windows_reads_no_row_group_again() {
    let dir = written_by_python("many_row_groups");
    let server = Server::start(dir.path()).await;
    let access = remote_access(&[&server.url], &[], Duration::from_secs(600));
    let all =
        samples(&index_with(&dataset(format!("{}/groups.parquet", server.url)), &access).await.unwrap());
    let window = |first| all.iter().skip(first).step_by(2).cloned().collect();
    // Room for one window of 60 groups, and a quarter more.
    let reader = Reader::new(access).with_parquet_cache(75 * 52_000);

    read(&reader, window(0)).await.unwrap();
    server.take_requests();
    read(&reader, all.clone()).await.unwrap();
    read(&reader, window(1)).await.unwrap();
    assert_eq!(server.take_requests(), 60);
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
