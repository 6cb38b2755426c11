pub mod seaweed;
pub mod server;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    time::Duration,
};

use feedmill_dataset::{
    Access, Dataset, Gap, Manifest, Progress, Reader, Required, Result, Sample, StoreOptions,
};
use tempfile::TempDir;

/// A folder of files that each hold their own relative path.
pub fn tree(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    for path in paths {
        let path = path.as_ref();
        fs::create_dir_all(dir.path().join(path).parent().unwrap()).unwrap();
        fs::write(dir.path().join(path), path.as_os_str().as_encoded_bytes()).unwrap();
    }
    dir
}

pub fn dataset(location: impl AsRef<Path>) -> Dataset {
    Dataset { location: location.as_ref().to_str().unwrap().into(), ..Dataset::default() }
}

pub async fn index_with(dataset: &Dataset, access: &Access) -> Result<Manifest> {
    Manifest::index(dataset, access, &Progress::default()).await
}

pub async fn index(location: impl AsRef<Path>) -> Result<Manifest> {
    index_with(&dataset(location), &Access::unrestricted()).await
}

pub fn samples(manifest: &Manifest) -> Vec<Sample> {
    (0..manifest.len()).map(|row| manifest.sample(row)).collect()
}

pub async fn read(reader: &Reader, samples: Vec<Sample>) -> Result<Vec<Vec<u8>>> {
    let batch = reader.open(samples).await?;
    let mut buffer = b"stale".to_vec();
    (0..batch.samples().len()).map(|index| batch.read(index, &mut buffer).map(|()| buffer.clone())).collect()
}

/// Each sample's content as text, and its label.
pub async fn contents(manifest: &Manifest) -> Vec<(String, Option<i64>)> {
    let images = read(&local_reader(), samples(manifest)).await.unwrap();
    images.iter().map(|image| String::from_utf8_lossy(image).into_owned()).zip(manifest.labels()).collect()
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, words: &[&str]) {
    let message = result.err().expect("it should fail").to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{message:?} lacks one of {words:?}");
}

/// Each sample's `field` as text.
pub async fn field(reader: &Reader, manifest: &Manifest, field: &str) -> Vec<Option<String>> {
    let batch = reader.open_with_fields(samples(manifest), vec![field.into()]).await.unwrap();
    let text = |index| {
        let mut buffer = Vec::new();
        batch.read_field(index, 0, &mut buffer).unwrap().then(|| String::from_utf8(buffer).unwrap())
    };
    (0..batch.samples().len()).map(text).collect()
}

/// What each sample lacks for a job that needs labels.
pub async fn gaps(manifest: &Manifest) -> Vec<Option<Gap>> {
    let batch = local_reader().open(samples(manifest)).await.unwrap();
    let required = Required { label: true, ..Required::default() };
    (0..batch.samples().len()).map(|index| batch.gap(index, &required)).collect()
}

pub fn local_reader() -> Reader {
    Reader::new(Access::unrestricted())
}

/// Access to `roots` alone, with no setting from the environment.
pub fn remote_access(roots: &[&str], settings: &[(&str, &str)], retry_timeout: Duration) -> Access {
    let settings = settings.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let options = StoreOptions { settings, stall_timeout: retry_timeout / 10, retry_timeout, requests: 64 };
    Access::under(roots).unwrap().with_store_options(options)
}

/// A program that `make test` installs, unless `variable` names another.
pub fn tool(variable: &str, installed: &str) -> Command {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let path = repository.join(env::var_os(variable).map_or(installed.into(), PathBuf::from));
    assert!(path.exists(), "{} is missing; run `make test`, or set {variable}", path.display());
    Command::new(path)
}

/// Runs a function of `write_datasets.py` in a new folder.
pub fn written_by_python(function: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../dataset/tests/write_datasets.py");
    let mut python = tool("FEEDMILL_TEST_PYTHON", ".venv/bin/python");
    let output = python.args([script, function]).current_dir(&dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    dir
}
