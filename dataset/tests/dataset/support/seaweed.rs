//! A real S3 server on loopback, with static keys.

use std::{
    fs,
    net::TcpListener,
    path::Path,
    process::{Child, Stdio},
    time::{Duration, Instant},
};

use feedmill_dataset::Access;
use object_store::{ObjectStoreExt, RetryConfig, aws::AmazonS3Builder};
use serde_json::json;
use tempfile::TempDir;

use super::{remote_access, tool};

const ROLES: [&str; 4] = ["s3", "master", "volume", "filer"];
const KEY: &str = "feedmill";
pub const SECRET: &str = "only-for-tests";

pub struct Seaweed {
    process: Child,
    endpoint: String,
    folder: TempDir,
    ports: Vec<u16>,
}

impl Seaweed {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let credentials = json!([{"accessKey": KEY, "secretKey": SECRET}]);
        let config = json!({"identities": [{"name": KEY, "credentials": credentials, "actions": ["Admin"]}]});
        fs::write(folder.path().join("s3.json"), config.to_string()).unwrap();

        let mut command = tool("FEEDMILL_TEST_WEED", ".tools/seaweedfs/bin/weed");
        command.current_dir(&folder).env_clear().env("HOME", folder.path()).env("TMPDIR", folder.path());
        command.args(["server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]);
        command.args([
            "-master.peers=none",
            "-master.volumeSizeLimitMB=64",
            "-volume.max=32",
            "-volume.minFreeSpace=0",
        ]);
        command.args([
            "-s3",
            "-s3.config=s3.json",
            "-s3.port.iceberg=0",
            "-s3.localSocket=s3.sock",
            "-filer.localSocket=filer.sock",
        ]);
        let listeners = [(); 2 * ROLES.len()].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let ports: Vec<_> =
            listeners.into_iter().map(|listener| listener.local_addr().unwrap().port()).collect();
        for (role, ports) in ROLES.iter().zip(ports.chunks(2)) {
            command.args([format!("-{role}.port={}", ports[0]), format!("-{role}.port.grpc={}", ports[1])]);
        }
        let endpoint = format!("http://127.0.0.1:{}", ports[0]);
        let log = fs::File::create(folder.path().join("log")).unwrap();
        Self { process: command.stdout(Stdio::null()).stderr(log).spawn().unwrap(), endpoint, folder, ports }
    }

    /// As environment variables.
    pub fn settings<'a>(&'a self, secret: &'a str) -> [(&'a str, &'a str); 3] {
        [("AWS_ENDPOINT_URL", &self.endpoint), ("AWS_ACCESS_KEY_ID", KEY), ("AWS_SECRET_ACCESS_KEY", secret)]
    }

    pub fn access(&self, root: &str, secret: &str) -> Access {
        remote_access(&[root], &self.settings(secret), Duration::from_secs(120))
    }

    /// Copies a folder to `s3://bucket/{prefix}`, waiting for the server to come up.
    pub async fn upload(&self, folder: &Path, prefix: &str) {
        #[allow(deprecated)]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = AmazonS3Builder::new()
            .with_endpoint(&self.endpoint)
            .with_allow_http(true)
            .with_bucket_name("bucket");
        let builder = builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let store = builder.with_access_key_id(KEY).with_secret_access_key(SECRET).build().unwrap();
        let (mut paths, started) = (vec![folder.to_path_buf()], Instant::now());
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
                continue;
            }
            let key = format!("{prefix}/{}", path.strip_prefix(folder).unwrap().display());
            let key = object_store::path::Path::parse(key).unwrap();
            while let Err(error) = store.put(&key, fs::read(&path).unwrap().into()).await {
                let log = || fs::read_to_string(self.folder.path().join("log")).unwrap();
                assert!(started.elapsed() < Duration::from_secs(90), "{error}\n{}", log());
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
    }
}

impl Drop for Seaweed {
    fn drop(&mut self) {
        self.process.kill().and_then(|()| self.process.wait()).unwrap();
        // No flag moves these sockets into the server's folder.
        for (role, ports) in ROLES.iter().zip(self.ports.chunks(2)) {
            let _ = fs::remove_file(format!("/tmp/seaweedfs-{role}-grpc-{}.sock", ports[1]));
        }
    }
}
