//! One suite for both backends.

use std::{
    fs,
    net::TcpListener,
    process::{Child, Command, Stdio},
};

use super::*;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

async fn suite(store: Store) {
    let store = Store { lifetime: Duration::from_secs(600), ..store };
    let swap = async |store: &Store, key, expected, new| store.swap(key, expected, new).await.unwrap();
    assert!(store.exchange("a", vec![1]).await.unwrap().is_empty());
    assert_eq!(store.exchange("b", vec![2]).await.unwrap(), [[1]]);
    assert_eq!(store.exchange("a", vec![3]).await.unwrap(), [[2]]);
    assert_eq!(store.exchange("b", vec![4]).await.unwrap(), [[3]]);

    assert_eq!(swap(&store, "x", &[], &[0, 255]).await, b"");
    assert_eq!(swap(&store, "x", &[], &[1]).await, [0, 255]);
    assert_eq!(swap(&store, "y", &[], &[2]).await, b"");
    assert_eq!(swap(&store, "x", &[0, 255], &[3]).await, [0, 255]);

    let brief = Store { lifetime: Duration::from_millis(20), ..store.clone() };
    brief.exchange("b", vec![5]).await.unwrap();
    assert_eq!(swap(&brief, "x", &[3], &[3]).await, [3]);
    store.exchange("a", vec![6]).await.unwrap();
    tokio::time::sleep(2 * brief.lifetime).await;
    assert!(store.exchange("a", vec![7]).await.unwrap().is_empty());
    assert_eq!(swap(&store, "x", &[], &[4]).await, b"");
}

#[tokio::test]
async fn memory_shares_reports_and_values_until_they_expire() {
    suite(Store::in_memory()).await;
}

#[tokio::test]
async fn redis_with_a_password_and_tls_does_the_same_and_names_no_secret_when_either_is_wrong() {
    let certify = || rcgen::generate_simple_self_signed(["127.0.0.4".to_owned()]).unwrap();
    let (folder, ours, other) = (tempfile::tempdir().unwrap(), certify(), certify());
    fs::write(folder.path().join("chain"), ours.cert.pem()).unwrap();
    fs::write(folder.path().join("key"), ours.signing_key.serialize_pem()).unwrap();
    let address = TcpListener::bind("127.0.0.4:0").unwrap().local_addr().unwrap();
    let mut command = Command::new("redis-server");
    command.args(["--port", "0", "--save", "", "--requirepass", "p@ss/word", "--bind", "127.0.0.4"]);
    command.args(["--tls-cert-file", "chain", "--tls-key-file", "key", "--tls-auth-clients", "no"]);
    command.args(["--tls-port", &address.port().to_string()]);
    let _server = Server(command.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap());

    let redis = |password: &str, authority: &rcgen::Certificate| {
        let (password, authority) = (Some(password.into()), Some(authority.pem().into()));
        Store::redis(RedisSettings { url: format!("rediss://{address}"), password, authority }).unwrap()
    };
    let store = redis("p@ss/word", &ours.cert);
    let started = async {
        while store.swap("none", b"", b"").await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), started).await.unwrap();
    suite(store).await;

    for (password, authority) in [("guessed", &ours.cert), ("p@ss/word", &other.cert)] {
        let error = redis(password, authority).swap("x", b"", b"").await.unwrap_err().to_string();
        assert!(error.contains(&address.to_string()) && !error.contains(password), "{error}");
    }
}
