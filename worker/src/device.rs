//! The engine that is in use, and its replacement when its device fails.

use std::{convert::Infallible, sync::Arc, thread, time::Duration};

use feedmill_engine::{Engine, EngineError};
use feedmill_proto::transport::HEARTBEAT_INTERVAL;
use tokio::time::{sleep, timeout};

use crate::{programs::Programs, service::Service, turns::Turns};

/// The samples per core that a job may have in the engine: on a GPU, twice what its threads hold. More would only
/// queue there, where a retry cannot pass them.
const GPU_SAMPLES_PER_CORE: u64 = 256;
const LEAST_GPU_SAMPLES: u64 = 4096;
const CPU_SAMPLES_PER_CORE: u64 = 16;

const REOPEN_TIMEOUT: Duration = Duration::from_secs(30);
const REOPEN_DELAY: Duration = Duration::from_secs(5);
const REOPEN_ATTEMPTS: u32 = 3;

pub(crate) struct Device {
    pub engine: Engine,
    pub programs: Programs,
    pub turns: Arc<Turns>,
}

impl Device {
    pub fn new(engine: Engine) -> Arc<Self> {
        let cores = thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let samples = match engine.adapter().is_cpu {
            true => cores * CPU_SAMPLES_PER_CORE,
            false => (cores * GPU_SAMPLES_PER_CORE).max(LEAST_GPU_SAMPLES),
        };
        Arc::new(Self { programs: Programs::new(engine.clone()), engine, turns: Turns::new(samples) })
    }

    /// Ends when the device has failed or hangs.
    pub async fn failure(&self) -> EngineError {
        loop {
            if let Err(error) = self.engine.check() {
                return error;
            }
            sleep(HEARTBEAT_INTERVAL / 2).await;
        }
    }
}

/// Replaces each device that fails. If none can be opened, the worker asks for a restart, and keeps trying.
pub(crate) async fn keep_open(service: &Service) -> Infallible {
    loop {
        let failed = service.device();
        let error = failed.failure().await;
        tracing::warn!(%error, "opening the device again");
        service.cache.clear();
        service.metrics.lock().device_losses += 1;
        for attempt in 1.. {
            let old = failed.clone();
            let cause =
                match timeout(REOPEN_TIMEOUT, tokio::task::spawn_blocking(move || old.engine.reopen())).await
                {
                    Ok(Ok(Ok(engine))) => {
                        *service.device.lock() = Device::new(engine);
                        break;
                    }
                    Ok(Ok(Err(error))) => error.to_string(),
                    Ok(Err(panic)) => panic.to_string(),
                    Err(_) => "its driver does not answer".to_owned(),
                };
            tracing::error!(cause, attempt, "cannot open the device");
            *service.broken.lock() = (attempt >= REOPEN_ATTEMPTS).then_some(cause);
            sleep(REOPEN_DELAY * attempt.min(12)).await;
        }
        *service.broken.lock() = None;
        tracing::info!("the device is open again");
        // Closing a hung device blocks for ever, so its last owner must be a thread that nothing waits for.
        thread::spawn(move || {
            while Arc::strong_count(&failed) > 1 {
                thread::sleep(HEARTBEAT_INTERVAL);
            }
        });
    }
}
