//! The store in Redis or Valkey. Every command has a timeout, and every key a lifetime.

use std::time::Duration;

use parking_lot::Mutex;
use redis::{
    AsyncConnectionConfig, Client, FromRedisValue, IntoConnectionInfo, Pipeline, TlsCertificates,
    aio::MultiplexedConnection,
};

use super::StoreError;

const TIMEOUT: Duration = Duration::from_secs(1);
/// The set of the coordinators that have a report.
const COORDINATORS: &str = "feedmill:coordinators";
const SWAP: &str = "local held = redis.call('GET', KEYS[1]) or '' \
    if held == ARGV[1] then redis.call('SET', KEYS[1], ARGV[2], 'PX', ARGV[3]) end \
    return held";

pub struct RedisSettings {
    /// `redis://[USER][:PASSWORD@]HOST[:PORT][/DB]`, or `rediss://` for TLS.
    pub url: String,
    /// Replaces the URL's, and needs no escapes.
    pub password: Option<String>,
    /// Who signs the server's certificate, as PEM. Without it, the system's authorities count.
    pub authority: Option<Vec<u8>>,
}

pub(super) struct Redis {
    client: Client,
    connection: Mutex<Option<MultiplexedConnection>>,
}

impl Redis {
    pub fn new(RedisSettings { url, password, authority }: RedisSettings) -> Result<Self, StoreError> {
        let mut info = url.trim().into_connection_info().map_err(|_| {
            StoreError(
                "the Redis URL is not valid; write redis://HOST:PORT, or rediss://HOST:PORT for TLS".into(),
            )
        })?;
        if let Some(password) = password {
            let settings = info.redis_settings().clone().set_password(password);
            info = info.set_redis_settings(settings);
        }
        // The library takes the process's provider, which may have been chosen already.
        #[allow(deprecated, reason = "ring is the one provider that the program has")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = match authority {
            None => Client::open(info),
            root_cert => Client::build_with_tls(info, TlsCertificates { client_tls: None, root_cert }),
        };
        let client = client.map_err(|error| StoreError(format!("cannot use the Redis settings: {error}")))?;
        Ok(Self { client, connection: Mutex::default() })
    }

    pub async fn exchange(
        &self,
        id: &str,
        report: Vec<u8>,
        lifetime: Duration,
    ) -> Result<Vec<Vec<u8>>, StoreError> {
        let (key, lifetime) = (|id: &str| format!("feedmill:coordinator:{id}"), lifetime.as_millis() as u64);
        let mut write = redis::pipe();
        write.atomic().pset_ex(key(id), report, lifetime).ignore().sadd(COORDINATORS, id).ignore();
        write.pexpire(COORDINATORS, lifetime as i64).ignore().smembers(COORDINATORS);
        let (mut others,): (Vec<String>,) = self.run(&write).await?;
        others.retain(|other| other != id);
        if others.is_empty() {
            return Ok(Vec::new());
        }

        let mut read = redis::pipe();
        others.iter().for_each(|other| _ = read.get(key(other)));
        let reports: Vec<Option<Vec<u8>>> = self.run(&read).await?;
        let gone: Vec<_> =
            others.iter().zip(&reports).filter_map(|(id, report)| report.is_none().then_some(id)).collect();
        if !gone.is_empty() {
            self.run::<()>(redis::pipe().srem(COORDINATORS, gone)).await?;
        }
        Ok(reports.into_iter().flatten().collect())
    }

    pub async fn swap(
        &self,
        key: &str,
        expected: &[u8],
        new: &[u8],
        lifetime: Duration,
    ) -> Result<Vec<u8>, StoreError> {
        let mut command = redis::pipe();
        command.cmd("EVAL").arg(SWAP).arg(1).arg(format!("feedmill:ranks:{key}"));
        command.arg(expected).arg(new).arg(lifetime.as_millis() as u64);
        self.run(&command).await.map(|(held,)| held)
    }

    async fn run<T: FromRedisValue>(&self, commands: &Pipeline) -> Result<T, StoreError> {
        let query = async {
            let open = self.connection.lock().clone();
            let config = AsyncConnectionConfig::new().set_response_timeout(None).set_connection_timeout(None);
            let mut connection = match open {
                Some(connection) => connection,
                None => self.client.get_multiplexed_async_connection_with_config(&config).await?,
            };
            *self.connection.lock() = Some(connection.clone());
            commands.query_async(&mut connection).await
        };
        let cause = match tokio::time::timeout(TIMEOUT, query).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer within {TIMEOUT:?}"),
        };
        // After a failover, the same name leads to the new primary, while the old one answers as a replica.
        *self.connection.lock() = None;
        Err(StoreError(format!("cannot use Redis at {}: {cause}", self.client.get_connection_info().addr())))
    }
}
