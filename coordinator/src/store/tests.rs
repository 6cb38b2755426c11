//! One suite for both backends.

use std::{
    path::Path,
    process::{Child, Command, Stdio},
};

use super::*;

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn redis(socket: &Path, password: &str) -> Store {
    let url = format!("unix://{}", socket.display());
    Store::redis(RedisSettings { url, password: Some(password.into()), authority: None }).unwrap()
}

async fn suite(store: Store) {
    let store = Store { lifetime: Duration::from_secs(600), ..store };
    let claim = async |store: &Store, key: &str, value: &str| {
        store.claim(&[(key.into(), value.into())]).await.unwrap().remove(0)
    };
    assert!(store.exchange("a", vec![1]).await.unwrap().is_empty());
    assert_eq!(store.exchange("b", vec![2]).await.unwrap(), [[1]]);
    assert_eq!(store.exchange("a", vec![3]).await.unwrap(), [[2]]);
    assert_eq!(store.exchange("b", vec![4]).await.unwrap(), [[3]]);

    assert_eq!(claim(&store, "x", "first").await, "first");
    let both = [("x".into(), "second".into()), ("y".into(), "third".into())];
    assert_eq!(store.claim(&both).await.unwrap(), ["first", "third"]);
    store.release("x").await.unwrap();
    assert_eq!(claim(&store, "x", "second").await, "second");

    let brief = Store { lifetime: Duration::from_millis(20), ..store.clone() };
    brief.exchange("b", vec![5]).await.unwrap();
    claim(&brief, "x", "second").await;
    store.exchange("a", vec![6]).await.unwrap();
    tokio::time::sleep(2 * brief.lifetime).await;
    assert!(store.exchange("a", vec![7]).await.unwrap().is_empty());
    assert_eq!(claim(&store, "x", "fourth").await, "fourth");
}

#[tokio::test]
async fn memory_shares_reports_and_claims_until_they_expire() {
    suite(Store::in_memory()).await;
}

#[tokio::test]
async fn redis_shares_reports_and_claims_until_they_expire_and_keeps_a_wrong_password_out_of_errors() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("redis.sock");
    let mut command = Command::new("redis-server");
    command.args(["--port", "0", "--save", "", "--requirepass", "p@ss/word", "--unixsocket"]).arg(&socket);
    let _server = Server(command.current_dir(&folder).stdout(Stdio::null()).spawn().unwrap());
    let store = redis(&socket, "p@ss/word");
    let started = async {
        while store.release("none").await.is_err() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), started).await.unwrap();
    suite(store).await;

    let error = redis(&socket, "guessed").release("x").await.unwrap_err().to_string();
    assert!(error.contains("redis.sock") && !error.contains("guessed"), "{error}");
}
