//! Gathers records, and sends them in batches.

use std::{
    fmt, mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use parking_lot::Mutex;
use redis_link::Outage;
use tokio::{runtime::Handle, time::Instant};

use crate::{record::Record, stream::Stream};

const MAX_WAITING_BYTES: usize = 16 * 1024 * 1024;
const BATCH_RECORDS: usize = 500;
const GATHERING: Duration = Duration::from_millis(50);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

pub(crate) struct Shipper {
    stream: Stream,
    max_records: u64,
    queue: Mutex<Queue>,
    /// Held while a batch is on its way, so that a flush waits for that too.
    shipping: tokio::sync::Mutex<()>,
    outage: Outage,
    diverted: AtomicU64,
}

#[derive(Default)]
struct Queue {
    lines: Lines,
    has_task: bool,
    paused_until: Option<Instant>,
}

/// JSON lines that are not in Redis yet. Any that are dropped, as when the runtime ends, go to the ordinary log.
#[derive(Default)]
struct Lines {
    text: Vec<u8>,
    done: usize,
}

impl Lines {
    fn rest(&self) -> impl Iterator<Item = &[u8]> {
        self.text[self.done..].split(|byte| *byte == b'\n').filter(|line| !line.is_empty())
    }

    fn pass(&mut self, count: usize) {
        self.done += self.rest().take(count).map(|line| line.len() + 1).sum::<usize>();
    }

    fn divert(&mut self, most: usize) -> usize {
        let count = self.rest().take(most).count();
        self.rest().take(count).flat_map(serde_json::from_slice::<Record<'_>>).for_each(|record| record.log());
        self.pass(count);
        count
    }
}

impl Drop for Lines {
    fn drop(&mut self) {
        self.divert(usize::MAX);
    }
}

impl Shipper {
    pub(crate) fn new(stream: Stream, max_records: u64) -> Self {
        let outage = Outage::new("the access log", "records go to this log until it is back");
        Self { stream, max_records, queue: Mutex::default(), shipping: Default::default(), outage, diverted: 0.into() }
    }

    pub(crate) fn diverted(&self) -> u64 {
        self.diverted.load(Relaxed)
    }

    pub(crate) fn push(self: &Arc<Self>, record: &Record<'_>) {
        let mut queue = self.queue.lock();
        let is_paused = queue.paused_until.is_some_and(|until| Instant::now() < until);
        let runtime = (!queue.has_task).then(Handle::try_current).transpose();
        let (Ok(runtime), false) = (runtime, is_paused || queue.lines.text.len() >= MAX_WAITING_BYTES) else {
            drop(queue);
            self.diverted.fetch_add(1, Relaxed);
            return record.log();
        };
        // Neither a buffer nor these values can fail.
        let _ = serde_json::to_writer(&mut queue.lines.text, record);
        queue.lines.text.push(b'\n');
        queue.has_task = true;
        drop(queue);
        if let Some(runtime) = runtime {
            let shipper = self.clone();
            runtime.spawn(async move {
                tokio::time::sleep(GATHERING).await;
                shipper.ship().await;
            });
        }
    }

    pub(crate) async fn ship(&self) {
        let _alone = self.shipping.lock().await;
        let mut lines = {
            let mut queue = self.queue.lock();
            queue.has_task = false;
            mem::take(&mut queue.lines)
        };
        while lines.rest().next().is_some() {
            let batch: Vec<_> = lines.rest().take(BATCH_RECORDS).collect();
            let (count, added) = (batch.len(), self.stream.add(&batch, self.max_records).await);
            lines.pass(*added.as_ref().unwrap_or(&0));
            match added {
                Ok(added) if added == count => self.resume(),
                Ok(_) => return self.divert(lines, &"the stream has `maxRecords`; is a worker running?").await,
                Err(error) => return self.divert(lines, &error).await,
            }
        }
    }

    fn resume(&self) {
        // Not at the first success, or a stream that hovers at its limit would fill the log with news.
        const CALM: Duration = Duration::from_secs(5);
        if self.outage.is_on() && self.queue.lock().paused_until.take_if(|until| until.elapsed() >= CALM).is_some() {
            self.outage.end();
        }
    }

    async fn divert(&self, mut lines: Lines, error: &(dyn fmt::Display + Sync)) {
        self.outage.begin(error);
        self.queue.lock().paused_until = Some(Instant::now() + PAUSE_AFTER_FAILURE);
        // In small steps, so that requests go on meanwhile.
        while let count @ 1.. = lines.divert(100) {
            self.diverted.fetch_add(count as u64, Relaxed);
            tokio::task::yield_now().await;
        }
    }
}

impl fmt::Debug for Shipper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shipper").field("stream", &self.stream).finish_non_exhaustive()
    }
}
