//! The `log` import. It needs no grant.

use std::num::NonZeroU32;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use crate::bucket::Bucket;
use crate::gate::Gate;
use crate::text;
use crate::wit::imports::log::{Host, Level};

const LINES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(600).unwrap();
const BURST: NonZeroU32 = NonZeroU32::new(100).unwrap();

impl Host for Gate {
    fn write(&mut self, level: Level, message: String) -> wasmtime::Result<()> {
        let request = self.charge(message.len())?.map(|reach| reach.call.request_id.clone());
        self.log.write(level, request.as_deref(), &message);
        Ok(())
    }
}

/// One plugin's share of the host's log, over all of its calls.
pub(crate) struct Log {
    plugin: String,
    lines: Bucket,
    dropped: AtomicU64,
}

impl Log {
    pub(crate) fn new(plugin: &str) -> Self {
        Self {
            plugin: plugin.into(),
            lines: Bucket::new(LINES_PER_MINUTE, BURST),
            dropped: AtomicU64::new(0),
        }
    }

    fn write(&self, level: Level, request: Option<&str>, message: &str) {
        // tracing needs its level as a constant.
        macro_rules! write_at {
            ($level:expr) => {
                if tracing::enabled!(target: "plugin", $level) && self.has_room() {
                    let dropped = Some(self.dropped.swap(0, Ordering::Relaxed)).filter(|&lines| lines > 0);
                    let line = text::one_line(message);
                    tracing::event!(target: "plugin", $level, plugin = self.plugin, request, dropped, "{line}");
                }
            };
        }
        match level {
            Level::Debug => write_at!(tracing::Level::DEBUG),
            Level::Info => write_at!(tracing::Level::INFO),
            Level::Warn => write_at!(tracing::Level::WARN),
            Level::Error => write_at!(tracing::Level::ERROR),
        }
    }

    fn has_room(&self) -> bool {
        let now = Instant::now();
        let has_room = !self.lines.is_empty(now);
        if has_room {
            self.lines.take(now);
        } else {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
        has_room
    }
}
